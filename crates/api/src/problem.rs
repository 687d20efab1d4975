use std::fmt;

use crate::ApprovalId;

wire_enum! {
    /// Why a request failed. Codes are never renamed, and more may be added.
    pub enum ErrorCode {
        InvalidRequest,
        Unauthenticated,
        Forbidden,
        NotFound,
        MethodNotAllowed,
        NameTaken,
        /// The object's present state does not allow this.
        Conflict,
        NotRunning,
        /// The sandbox has run since before the server's upgrade, and can do this once it is stopped and resumed.
        GuestOutdated,
        LimitExceeded,
        LinkExpired,
        LinkRevoked,
        /// The link's owner has removed this viewer.
        ViewerRemoved,
        /// The link is for members of its org, who must log in.
        LoginRequired,
        /// The link has a password that this browser has not given.
        PasswordRequired,
        QuotaExceeded,
        /// A rule of the org's or the key's tool policy forbids it, or its approval was refused.
        PolicyDenied,
        /// A person must approve it. Wait for `approval_id`, then send the same request again.
        ApprovalRequired,
        /// A person has control of the sandbox. Try again once they have handed back.
        HumanInControl,
        TooLarge,
        WrongHost,
        RateLimited,
        /// The sandbox did not answer, or answered badly.
        GuestFailed,
        /// The host is short of memory or disk.
        NoCapacity,
        Unavailable,
        /// Also what a client reads for a code that is newer than it is.
        #[serde(other)]
        Internal,
    }
}

impl ErrorCode {
    /// The HTTP status and its reason phrase.
    fn status(self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "Bad Request"),
            Self::Unauthenticated | Self::LoginRequired | Self::PasswordRequired => (401, "Unauthorized"),
            Self::Forbidden | Self::PolicyDenied => (403, "Forbidden"),
            Self::NotFound => (404, "Not Found"),
            Self::MethodNotAllowed => (405, "Method Not Allowed"),
            Self::NameTaken
            | Self::Conflict
            | Self::NotRunning
            | Self::GuestOutdated
            | Self::LimitExceeded
            | Self::QuotaExceeded => (409, "Conflict"),
            Self::LinkExpired | Self::LinkRevoked | Self::ViewerRemoved => (410, "Gone"),
            Self::TooLarge => (413, "Content Too Large"),
            Self::WrongHost => (421, "Misdirected Request"),
            Self::HumanInControl => (423, "Locked"),
            Self::ApprovalRequired => (428, "Precondition Required"),
            Self::RateLimited => (429, "Too Many Requests"),
            Self::Internal => (500, "Internal Server Error"),
            Self::GuestFailed => (502, "Bad Gateway"),
            Self::NoCapacity | Self::Unavailable => (503, "Service Unavailable"),
        }
    }
}

wire_enum! {
    /// An operation of this API that helps after a failure.
    pub enum NextOperation {
        CreateSandbox,
        GetControl,
        GetSandbox,
        ListCheckpoints,
        ListEvents,
        ListHelp,
        ListLinks,
        ListPorts,
        ListRecordings,
        ListSandboxes,
        ListSecrets,
        ListServices,
        ListTemplates,
        ListVolumes,
        PublishPort,
        ResumeSandbox,
        SetSecret,
        StartAgent,
        StartDeviceLogin,
        StopAgent,
        /// What a client reads for one that is newer than it is.
        #[serde(other)]
        Other,
    }
}

wire! {
    /// What to call next. Each client says it in its own terms, such as a command or a tool.
    pub struct NextStep {
        pub operation: NextOperation,
        /// The name to call it with.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub sandbox: Option<String>,
        /// For `set_secret`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub secret: Option<NeededSecret>,
    }

    /// A vault entry that must be bound to a host.
    pub struct NeededSecret {
        pub name: String,
        pub host: String,
    }

    /// An RFC 9457 problem document.
    pub struct Problem {
        pub title: String,
        pub status: u16,
        pub code: ErrorCode,
        /// What happened and what to do next.
        pub detail: String,
        /// With `approval_required`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub approval_id: Option<ApprovalId>,
        /// With `rate_limited`, if the request only came too fast: send it again after this long.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub retry_after_seconds: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<Box<NextStep>>,
    }
}

/// A message can repeat what a caller sent. Its start and its end have the cause and the fix.
fn without_middle(detail: String) -> String {
    const END_BYTES: usize = 2048;
    if detail.len() <= 2 * END_BYTES {
        return detail;
    }
    let (start, end) =
        (detail.floor_char_boundary(END_BYTES), detail.ceil_char_boundary(detail.len() - END_BYTES));
    format!("{}…{}", &detail[..start], &detail[end..])
}

impl Problem {
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        let (status, title) = code.status();
        Self {
            title: title.to_owned(),
            status,
            code,
            detail: without_middle(detail.into()),
            approval_id: None,
            retry_after_seconds: None,
            next: None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}
