wire_enum! {
    /// Who may use a published port, besides the holders of a link that opens it.
    pub enum PortAccess {
        /// Those who control its sandbox.
        Private,
        Org,
        Public,
    }
}

wire_enum! {
    /// The name that a published port's app is given in `Host`, `Origin` and the like.
    #[derive(Default)]
    pub enum HostHeader {
        /// The public name, or localhost if the app refuses that.
        #[default]
        Auto,
        Public,
        Localhost,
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
        /// Whether a visit also starts a stopped sandbox, and whether a stranger's wakes a paused one.
        #[serde(default)]
        pub wake: bool,
        /// By default `auto`, or what the port has if it is published already.
        pub host_header: Option<HostHeader>,
    }

    pub struct Port {
        pub port: u16,
        pub url: String,
        pub org: bool,
        pub public: bool,
        #[serde(default)]
        pub wake: bool,
        #[serde(default)]
        pub host_header: HostHeader,
    }

    /// A TCP port on which something in the sandbox listens.
    pub struct Listener {
        pub port: u16,
        /// As the sandbox reports it.
        pub process: String,
    }
}

#[macro_export]
macro_rules! port_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List a sandbox's published ports
            list_ports(sb: Path<str>) -> List<Port> {
                route: GET "/sandboxes/{sb}/ports", tag: ports, reply: "By number",
                who: Viewer, scope: Sharing, by: ports.list_ports,
            }

            /// Publish a port on an origin of its own, or change who may use it
            publish_port(sb: Path<str>, request: Json<PublishPort>) -> Json<Port> {
                route: POST "/sandboxes/{sb}/ports", tag: ports, reply: "The port",
                who: Controller, scope: Sharing, by: ports.publish_port,
            }

            /// Unpublish a port and close its connections
            unpublish_port(sb: Path<str>, port: Number<u16>) -> NoContent {
                route: DELETE "/sandboxes/{sb}/ports/{port}", tag: ports, reply: "Unpublished",
                who: Controller, scope: Sharing, by: ports.unpublish_port,
            }

            /// List the TCP ports on which something in the sandbox listens
            list_listeners(sb: Path<str>) -> List<Listener> {
                route: GET "/sandboxes/{sb}/listeners", tag: ports, reply: "By number",
                who: Viewer, scope: Sharing, by: ports.list_listeners,
            }
        }
    };
}
