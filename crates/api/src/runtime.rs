//! Where sandboxes run, and what keeps them from the host.

wire_enum! {
    /// What stands between a sandbox and the host.
    pub enum Isolation {
        /// Its own user ids and namespaces, on the host's kernel.
        Container,
        /// Its own kernel, in a virtual machine.
        Vm,
    }
}

wire_enum! {
    /// What runs a sandbox and keeps its disk. Neither a disk nor a volume can move to another.
    #[derive(Default)]
    pub enum RuntimeKind {
        /// A system container on the server's host.
        #[default]
        Container,
        /// A virtual machine on the server's host.
        Vm,
        /// A system container in a Pod of a Kubernetes cluster.
        Kubernetes,
    }
}

impl RuntimeKind {
    pub fn isolation(self) -> Isolation {
        match self {
            Self::Container | Self::Kubernetes => Isolation::Container,
            Self::Vm => Isolation::Vm,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Container => "Containers",
            Self::Vm => "Virtual machines",
            Self::Kubernetes => "Kubernetes",
        }
    }
}

wire_enum! {
    pub enum RuntimeReadiness {
        Ready,
        /// The server is finding out whether it works here.
        Checking,
        Unavailable,
    }
}

wire! {
    pub struct RuntimeOffer {
        pub runtime: RuntimeKind,
        pub readiness: RuntimeReadiness,
        /// What it is good for, or why it is unavailable and what would change that.
        pub detail: String,
        pub recommended: bool,
        /// Null if the server is not connected to it.
        pub capabilities: Option<RuntimeCapabilities>,
    }

    pub struct RuntimeCapabilities {
        /// A paused sandbox keeps its memory and its connections. Otherwise its memory is saved to disk.
        pub pauses_in_memory: bool,
        /// New CPUs and memory apply without a restart.
        pub resizes_in_place: bool,
        /// Several running sandboxes can have one volume.
        pub shares_volumes: bool,
    }

    pub struct Runtimes {
        /// For new sandboxes and volumes. A fork or a template keeps its source's.
        pub default: RuntimeKind,
        /// The server was started with `--runtime`, so the default cannot be changed here.
        pub fixed: bool,
        pub offers: Vec<RuntimeOffer>,
    }

    #[serde(deny_unknown_fields)]
    pub struct ChooseRuntime {
        pub runtime: RuntimeKind,
    }
}

#[macro_export]
macro_rules! runtime_endpoints {
    ($declare:ident) => {
        $declare! {
            /// What can run sandboxes on this server, and what runs new ones
            list_runtimes() -> Json<Runtimes> {
                route: GET "/runtimes", tag: runtimes, reply: "The runtimes",
                who: Viewer, scope: Any, by: runtimes.list_runtimes,
            }

            /// Choose what runs new sandboxes (operator only)
            choose_runtime(request: Json<ChooseRuntime>) -> Json<Runtimes> {
                route: PUT "/runtime", tag: runtimes, reply: "The runtimes",
                who: Operator, scope: Admin, by: adapter,
            }
        }
    };
}
