use crate::Timestamp;

wire_enum! {
    pub enum RecordingKind {
        Desktop,
        Terminal,
    }
}

wire! {
    /// A stretch of the desktop or of one terminal.
    pub struct Recording {
        pub id: String,
        pub kind: RecordingKind,
        /// The terminal's name.
        pub name: String,
        pub started_at: Timestamp,
        /// When it last changed.
        pub ended_at: Timestamp,
        pub size_bytes: u64,
    }

    /// An org's choices. Past either limit, its oldest recordings are dropped.
    #[derive(Copy)]
    pub struct RecordingSettings {
        pub enabled: bool,
        pub max_days: u32,
        pub max_bytes: u64,
    }

    pub struct RecordingStatus {
        pub settings: RecordingSettings,
        pub used_bytes: u64,
    }

    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct FrameQuery {
        /// In RFC 3339, such as an event's `at`.
        pub at: Timestamp,
    }
}
