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

#[macro_export]
macro_rules! recording_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List a sandbox's recordings. A deleted one is found by its id.
            list_recordings(sb: Path<str>) -> List<Recording> {
                route: GET "/sandboxes/{sb}/recordings", tag: recordings, reply: "Oldest first",
                who: Viewer, scope: Records, by: recordings.list_recordings,
            }

            /// Download a terminal's recording
            get_recorded_terminal(sb: Path<str>, recording: Path<str>) -> Download {
                route: GET "/sandboxes/{sb}/recordings/{recording}", tag: recordings,
                reply: "Asciicast, version 2",
                who: Viewer, scope: Several, by: adapter,
                types: ["application/x-asciicast"],
            }

            /// The desktop as it was at a moment
            ///
            /// The headers `Pols-Since` and `Pols-Until` say when the answer began and ceased to hold, if it has.
            /// There is no content if nothing was recorded then.
            get_recorded_frame(sb: Path<str>, query: Query<FrameQuery>) -> Option<Download> {
                route: GET "/sandboxes/{sb}/recorded-frame", tag: recordings, reply: "The picture",
                who: Viewer, scope: Several, by: adapter,
                types: ["image/jpeg"],
            }

            /// Whether the org records, and how much it keeps
            get_recording_status() -> Json<RecordingStatus> {
                route: GET "/org/recording", tag: recordings, reply: "Its settings and use",
                who: Viewer, scope: Records, by: recordings.recording_status,
            }
        }
    };
}
