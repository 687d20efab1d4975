wire_enum! {
    /// Who may use a published port, besides the holders of a link that opens it.
    pub enum PortAccess {
        /// Those who control its sandbox.
        Private,
        Org,
        Public,
    }
}

impl PortAccess {
    pub fn new(org: bool, public: bool) -> Self {
        match (org, public) {
            (_, true) => Self::Public,
            (true, false) => Self::Org,
            (false, false) => Self::Private,
        }
    }

    /// Completes "It is open to …".
    pub fn audience(self) -> &'static str {
        match self {
            Self::Private => "those who control the sandbox",
            Self::Org => "everyone in the organization, viewers included",
            Self::Public => "anyone who can reach the server",
        }
    }
}

impl Port {
    pub fn access(&self) -> PortAccess {
        PortAccess::new(self.org, self.public)
    }
}

wire! {
    /// With neither `org` nor `public`, the port is open to those who control its sandbox.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct PublishPort {
        pub port: u16,
        /// Whether everyone in the org may use it, viewers included.
        #[serde(default)]
        pub org: bool,
        /// Whether anyone who can reach the server may open it, with no login.
        #[serde(default)]
        pub public: bool,
    }

    pub struct Port {
        pub port: u16,
        pub url: String,
        #[serde(default)]
        pub org: bool,
        pub public: bool,
    }

    /// A TCP port on which something in the sandbox listens.
    pub struct Listener {
        pub port: u16,
        /// As the sandbox reports it.
        pub process: String,
    }
}
