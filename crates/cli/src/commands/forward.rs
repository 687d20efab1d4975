use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use futures::{StreamExt, stream::FuturesUnordered};
use pols_api::{ErrorCode, Status};
use pols_client::Client;
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
};
use tokio_util::io::ReaderStream;

use crate::{
    output::{Output, warn},
    parse,
};

/// Make a sandbox's port reachable on this machine, until Ctrl-C
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols forward db 5432
  pols forward web 3000:8080

Open a web app at the printed 127.0.0.1 address. Cookies ignore port numbers, so at localhost the app
would be sent those of a console on localhost.")]
pub struct Forward {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// The port in the sandbox, and the one here if it differs; 0 takes any that is free
    #[arg(value_name = "PORT[:LOCAL]", value_parser = ports)]
    ports: (u16, u16),
}

fn ports(text: &str) -> Result<(u16, u16), String> {
    let (port, local) = text.split_once(':').unwrap_or((text, text));
    Ok((parse::port(port)?, if local == "0" { 0 } else { parse::port(local)? }))
}

impl Forward {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (port, local) = self.ports;
        let sandbox = client.get_sandbox(&self.sandbox, 0).await?;
        let (id, name) = (sandbox.id.as_str(), &sandbox.name);
        // The first connection wakes one that is paused.
        ensure!(
            sandbox.status == Status::Running || sandbox.status.is_within_pause(),
            "{name} is {}. Run `pols resume {name}`.",
            sandbox.status
        );
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, local)).await.map_err(|error| {
            anyhow!("Cannot listen on 127.0.0.1:{local}: {error}. Choose a port, as in `pols forward {name} {port}:0`.")
        })?;
        let address = listener.local_addr()?;
        out.show(&json!({"port": port, "address": address}), || address.to_string())?;
        out.note(&format!("This leads to port {port} of {name} until you press Ctrl-C."));

        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => connections.push(carry(client, id, port, stream)),
                    Err(error) => {
                        warn(&format!("Cannot take a connection: {error}"));
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                Some(carried) = connections.next() => match carried {
                    Err(error) if is_final(&error) => return Err(error.into()),
                    Err(error) => warn(&error.to_string()),
                    Ok(()) => {}
                },
            }
        }
    }
}

fn is_final(error: &pols_client::Error) -> bool {
    matches!(error.code(), Some(ErrorCode::Unauthenticated | ErrorCode::Forbidden | ErrorCode::NotFound))
}

/// A local program that hangs up is no error.
async fn carry(client: &Client, sandbox: &str, port: u16, mut stream: TcpStream) -> pols_client::Result<()> {
    let (input, mut output) = client.forward_port(sandbox, port).await?.into_tunnel();
    stream.set_nodelay(true).ok();
    let (reader, mut writer) = stream.split();
    let upstream = async {
        let mut pieces = ReaderStream::with_capacity(reader, 64 << 10);
        while let Some(piece) = pieces.next().await {
            input.write(piece.ok()?).await;
        }
        input.close().await;
        std::future::pending::<Option<()>>().await
    };
    let downstream = async {
        while let Some(data) = output.next().await? {
            if writer.write_all(&data).await.is_err() {
                return Ok(());
            }
        }
        writer.shutdown().await.ok();
        output.closed().await;
        Ok(())
    };
    tokio::select! {
        _ = upstream => Ok(()),
        result = downstream => result,
    }
}
