//! SSH and forwarded ports.

wire! {
    pub struct SshHostKeys {
        /// Each is `ALGORITHM BASE64`, as in known_hosts.
        pub keys: Vec<String>,
    }

    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct SshQuery {
        /// The line of a .pub file. This connection accepts that key and no other.
        pub public_key: String,
    }
}

#[macro_export]
macro_rules! tunnel_endpoints {
    ($declare:ident) => {
        $declare! {
            /// The sandbox's SSH host keys
            get_ssh_host_keys(sb: Path<str>) -> Json<SshHostKeys> {
                route: GET "/sandboxes/{sb}/ssh/host-keys", tag: tunnels, reply: "Its public keys",
                who: Controller, scope: Commands, by: tunnels.ssh_host_keys,
            }

            /// Reach the sandbox's SSH server over a WebSocket
            ///
            /// Binary messages carry the bytes each way. An empty one ends that direction.
            open_ssh(sb: Path<str>, query: Query<SshQuery>) -> Socket {
                route: GET "/sandboxes/{sb}/ssh/stream", tag: tunnels, reply: "A WebSocket",
                who: Controller, scope: Commands, by: socket_adapter,
            }

            /// Reach a TCP port on the sandbox's loopback over a WebSocket
            ///
            /// Binary messages carry the bytes each way. An empty one ends that direction.
            forward_port(sb: Path<str>, port: Number<u16>) -> Socket {
                route: GET "/sandboxes/{sb}/forward/{port}", tag: tunnels, reply: "A WebSocket",
                who: Controller, scope: Commands, by: socket_adapter,
            }
        }
    };
}
