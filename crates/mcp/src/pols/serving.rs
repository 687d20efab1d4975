//! Services and ports: keeping an app running, and giving it an address.

use pols_api::{AddService, Listener, OutputPiece, Port, PublishPort, Service, ServiceLogQuery};

use super::sandboxes::Named;
use crate::{
    call::{Call, Result},
    tool::{Hint, Tool, arguments, results},
};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "service_add",
            Hint::OpenWorld,
            "Start a command that also starts at every boot, and again whenever it fails. Use it for a server that \
             should outlast your work. Forks and templates carry it.",
            add,
        ),
        Tool::new("service_list", Hint::ReadOnly, "List a sandbox's services and their states.", list),
        Tool::new(
            "service_logs",
            Hint::ReadOnly,
            "Get the end of a service's output, from an offset on.",
            logs,
        ),
        Tool::new("service_restart", Hint::Edits, "End a service and start it again.", restart),
        Tool::new("service_remove", Hint::Destructive, "End a service and remove it.", remove),
        Tool::new(
            "port_list",
            Hint::ReadOnly,
            "List the ports on which something in a sandbox listens, and those that are published.",
            ports,
        ),
        Tool::new(
            "port_publish",
            Hint::OpenWorld,
            "Give a port a URL that the people who control the sandbox can open. Publishing it again replaces who may \
             use it and whether it wakes.",
            publish,
        ),
    ]
}

arguments! {
    struct Add {
        /// The sandbox's id or name.
        sandbox: String,
        /// A lowercase DNS label.
        name: String,
        /// The program and its arguments. No shell reads them; for one, use ["bash", "-lc", "npm start"].
        #[schema(min_items = 1)]
        command: Vec<String>,
        /// The working directory; /home/user by default.
        cwd: Option<String>,
    }

    struct Which {
        /// The sandbox's id or name.
        sandbox: String,
        /// The service's name.
        name: String,
    }

    struct Logs {
        /// The sandbox's id or name.
        sandbox: String,
        /// The service's name.
        name: String,
        /// The next_offset of an earlier result.
        offset: Option<u64>,
    }

    struct Publish {
        /// The sandbox's id or name.
        sandbox: String,
        /// The port that the app listens on.
        #[schema(minimum = 1, maximum = 65535)]
        port: u16,
        /// Let everyone in the org open it.
        #[serde(default)]
        org: bool,
        /// Let anyone open it, with no login. Do so only if the user asked for that.
        #[serde(default)]
        public: bool,
        /// Let any visit wake the sandbox, and start it if it is stopped.
        #[serde(default)]
        wake: bool,
    }
}

results! {
    struct Services {
        services: Vec<Service>,
    }

    struct Removed {
        removed: String,
    }

    struct Ports {
        listening: Vec<Listener>,
        published: Vec<Port>,
    }
}

async fn add(call: Call, Add { sandbox, name, command, cwd }: Add) -> Result<Service> {
    let request = AddService { name, command, cwd };
    call.api(|api| api.add_service(&sandbox, &request)).await
}

async fn list(call: Call, args: Named) -> Result<Services> {
    Ok(Services { services: call.api(|api| api.list_services(&args.sandbox)).await? })
}

async fn logs(call: Call, args: Logs) -> Result<OutputPiece> {
    let query = ServiceLogQuery { offset: args.offset, wait_seconds: None };
    call.api(|api| api.read_service_logs(&args.sandbox, &args.name, &query)).await
}

async fn restart(call: Call, args: Which) -> Result<Service> {
    call.api(|api| api.restart_service(&args.sandbox, &args.name)).await
}

async fn remove(call: Call, args: Which) -> Result<Removed> {
    call.api(|api| api.remove_service(&args.sandbox, &args.name)).await?;
    Ok(Removed { removed: args.name })
}

async fn ports(call: Call, args: Named) -> Result<Ports> {
    Ok(Ports {
        listening: call.api(|api| api.list_listeners(&args.sandbox)).await?,
        published: call.api(|api| api.list_ports(&args.sandbox)).await?,
    })
}

async fn publish(call: Call, Publish { sandbox, port, org, public, wake }: Publish) -> Result<Port> {
    let request = PublishPort { port, org, public, wake, host_header: None };
    call.api(|api| api.publish_port(&sandbox, &request)).await
}
