use crate::{Hidden, LinkId, Person, SandboxId, Status, Timestamp, ViewerId};

/// The detail of `link_revoked`, where that is why.
pub const LINKED_SANDBOX_IS_DELETED: &str = "The sandbox of this link was deleted.";

wire_enum! {
    /// What a link opens.
    pub enum LinkScope {
        Desktop,
        Terminal,
        Files,
        /// Those that the link's maker picked.
        Ports,
        Stats,
        Timeline,
        /// What has changed on the disk, with what files held before.
        Changes,
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum Audience {
        /// Whoever has the link.
        #[default]
        Anyone,
        /// Members of the org who have the link, once they log in.
        Org,
    }
}

/// What to tell whoever makes a link that shows the desktop or a terminal.
pub const SCREENS_ARE_UNFILTERED: &str =
    "What the desktop or a terminal shows cannot be filtered: its holders see any secret that appears there.";

wire! {
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct CreateLink {
        /// What the desktop or a terminal shows cannot be filtered, so holders see any secret that appears there.
        pub scopes: Vec<LinkScope>,
        /// With the `ports` scope: the ports whose apps its holders may use. By default those published now.
        pub ports: Option<Vec<u16>>,
        /// Whether its holders may send input. That is as good as a shell, and exposes the sandbox's secrets.
        #[serde(default)]
        pub control: bool,
        /// An hour by default, 30 days at most.
        pub expires_in_seconds: Option<u64>,
        #[serde(default)]
        pub audience: Audience,
        /// Asked for once in each browser.
        pub password: Option<Hidden>,
    }

    #[serde(deny_unknown_fields)]
    pub struct UpdateLink {
        /// Replaces the ports that it opens.
        pub ports: Vec<u16>,
    }

    pub struct Link {
        pub id: LinkId,
        pub sandbox_id: SandboxId,
        pub scopes: Vec<LinkScope>,
        /// The ports that it opens, while they are published.
        #[serde(default)]
        pub ports: Vec<u16>,
        pub control: bool,
        pub audience: Audience,
        pub has_password: bool,
        /// Null for a caller who could not have made this link.
        pub url: Option<String>,
        /// For stock noVNC and other websockify clients. Null if the link needs a login or a password.
        pub websockify_url: Option<String>,
        pub created_by: Person,
        pub created_at: Timestamp,
        pub expires_at: Timestamp,
    }

    /// Someone who has a sandbox's desktop, a terminal or one of its links open.
    pub struct Viewer {
        pub name: String,
        /// Set for someone who came by a link, and can be removed from it.
        pub id: Option<ViewerId>,
        pub link_id: Option<LinkId>,
        pub is_you: bool,
    }

    /// All that the holder of a link learns about what it opens.
    pub struct SharedView {
        pub link_id: LinkId,
        pub sandbox_id: SandboxId,
        pub sandbox_name: String,
        pub status: Status,
        pub scopes: Vec<LinkScope>,
        pub control: bool,
        pub expires_at: Timestamp,
    }
}

#[macro_export]
macro_rules! link_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List a sandbox's live links
            list_links(sb: Path<str>) -> List<Link> {
                route: GET "/sandboxes/{sb}/links", tag: links, reply: "Newest first",
                who: Viewer, scope: Sharing, by: links.list_links,
            }

            /// Make a link that opens part of a sandbox
            create_link(sb: Path<str>, request: Json<CreateLink>) -> Created<Link> {
                route: POST "/sandboxes/{sb}/links", tag: links, reply: "The link",
                who: Controller, scope: Sharing, by: links.create_link,
            }

            /// Choose the ports that a link opens
            update_link(link: Path<LinkId>, request: Json<UpdateLink>) -> Json<Link> {
                route: PATCH "/links/{link}", tag: links, reply: "The link",
                who: Controller, scope: Sharing, by: links.update_link,
            }

            /// Revoke a link and close its connections
            revoke_link(link: Path<LinkId>) -> NoContent {
                route: DELETE "/links/{link}", tag: links, reply: "Revoked",
                who: Controller, scope: Sharing, by: links.revoke_link,
            }

            /// List who has the sandbox's desktop, a terminal or a link open
            list_viewers(sb: Path<str>) -> List<Viewer> {
                route: GET "/sandboxes/{sb}/viewers", tag: links, reply: "In the order in which they came",
                who: Viewer, scope: Any, by: viewers.list_viewers,
            }

            /// Remove one holder from their link, and close their connections
            remove_viewer(sb: Path<str>, viewer: Path<ViewerId>) -> NoContent {
                route: DELETE "/sandboxes/{sb}/viewers/{viewer}", tag: links, reply: "Removed",
                who: Controller, scope: Sharing, by: viewers.remove_viewer,
            }
        }
    };
}
