//! One TCP connection, from its SYN to its end.

use std::{io, sync::Arc, time::Duration};

use pols_api::Denial;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
};

use crate::{
    Rules,
    dial::{Route, Upstream},
    dns, http,
    link::{Link, Syn},
    opening::{self, Opening},
    records::Record,
    relay,
    rules::{Refusal, Target},
};

/// A denied connection to one of these is accepted, only to be told why.
const HTTP_PORTS: [u16; 2] = [80, 8080];
const REFUSAL_WAIT: Duration = Duration::from_secs(5);
/// A fatal `access_denied`.
const TLS_ALERT: &[u8] = &[21, 3, 3, 0, 2, 2, 49];

pub async fn serve(syn: &Syn) {
    let link = &syn.link;
    if syn.flow.remote.port() == dns::PORT {
        if let Some(stream) = syn.accept().await {
            link.dns.serve_stream(stream, || link.rules()).await;
        }
        return;
    }
    let target = link.target(syn.flow);
    let route = match route(link, &target).await {
        Ok(route) => route,
        Err(refusal) => {
            link.records.refused(&target, &refusal);
            return refuse(syn, &refusal).await;
        }
    };
    let record = Arc::new(link.records.open(&target));
    let target = watch::Sender::new(target);
    let outcome = tokio::select! {
        biased;
        refusal = until_denied(link, &target) => Err(refusal),
        outcome = carry(syn, route, &target, &record) => outcome,
    };
    if let Err(refusal) = outcome {
        record.refuse(&refusal);
    }
}

async fn route(link: &Link, target: &Target) -> Result<Route, Refusal> {
    let dialer = &link.shared.dialer;
    match (target.address, &target.name) {
        (Some(address), _) => {
            // Before the policy, which could not open the address anyway.
            let route = dialer.route(Ok(vec![address.into()]))?;
            link.rules().check(target).map(|()| route)
        }
        (None, name) => {
            link.rules().check(target)?;
            dialer.route(link.dns.look_up(name.as_deref().unwrap_or_default()).await)
        }
    }
}

async fn refuse(syn: &Syn, refusal: &Refusal) {
    if refusal.denial.is_none() {
        syn.report_unreachable();
    } else if !HTTP_PORTS.contains(&syn.flow.remote.port()) {
        syn.reset();
    } else if let Some(mut sandbox) = syn.accept().await {
        // Some clients take an answer that comes before their request for a fault.
        let _ = tokio::time::timeout(REFUSAL_WAIT, sandbox.readable()).await;
        send_refusal(&mut sandbox, &http::refusal_bytes(refusal)).await;
    }
}

/// Reads on afterwards, as closing with input unread would reset the connection and lose the message.
async fn send_refusal(sandbox: &mut TcpStream, message: &[u8]) {
    let send = async {
        sandbox.write_all(message).await?;
        sandbox.shutdown().await?;
        tokio::io::copy(sandbox, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(REFUSAL_WAIT, send).await;
}

/// Returns once new rules no longer allow the target.
async fn until_denied(link: &Link, target: &watch::Sender<Target>) -> Refusal {
    let mut rules = link.rules.subscribe();
    loop {
        let verdict = rules.borrow_and_update().check(&target.borrow());
        if let Err(refusal) = verdict {
            return refusal;
        }
        // `link` holds the sender, so this cannot fail.
        let _ = rules.changed().await;
    }
}

/// `known` follows what is learnt about the target on the way.
async fn carry(
    syn: &Syn,
    route: Route,
    known: &watch::Sender<Target>,
    record: &Arc<Record>,
) -> Result<(), Refusal> {
    let (link, target) = (&syn.link, known.borrow().clone());
    let upstream = link.shared.dialer.dial(route, &target).await.map_err(|error| {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => syn.reset(),
            // The sandbox's own timeout decides, and each SYN that it repeats dials again.
            io::ErrorKind::TimedOut => {}
            _ => syn.report_unreachable(),
        }
        Refusal::failed(format!("cannot connect: {error}"))
    })?;
    let Upstream { stream: upstream, expects_proxy_requests } = upstream;
    record.update(|connection| {
        connection.address = upstream.peer_addr().ok().map(|peer| peer.ip().to_string())
    });
    let Some(mut sandbox) = syn.accept().await else { return Ok(()) };
    [&sandbox, &upstream].into_iter().for_each(relay::tune);

    let Ok((opening, first_bytes)) = read_opening(&mut sandbox, &upstream).await else { return Ok(()) };
    let rules = link.rules();
    if let Err(refusal) = check_opening(&opening, &target, &rules) {
        record.update(|connection| {
            connection.host = opening.name().map_or_else(|| target.host(), String::from)
        });
        record.refuse(&refusal);
        let is_tls = first_bytes.starts_with(opening::TLS_HANDSHAKE);
        send_refusal(&mut sandbox, &if is_tls { TLS_ALERT.into() } else { http::refusal_bytes(&refusal) })
            .await;
        return Ok(());
    }
    // Of the names that share an address, this tells which one was meant.
    if let Some(name) = opening.name().filter(|name| link.dns.has_resolved(name, *syn.flow.remote.ip())) {
        known.send_modify(|target| target.name = Some(name.into()));
        record.update(|connection| connection.host = name.into());
    }

    if expects_proxy_requests {
        http::through_proxy(link, &target, http::Metered::new(sandbox, first_bytes, record), upstream).await;
    } else if let Opening::Tls(hello) = &opening
        && let Some(name) = hello.name.as_ref().filter(|name| rules.has_secrets_for(name))
        && let Some(protocols) = hello.http_protocols(target.port)
    {
        drop(rules);
        let sandbox = http::Metered::new(sandbox, first_bytes, record);
        return http::with_secrets(link, name, protocols, sandbox, upstream).await;
    } else {
        drop(rules);
        relay::relay(sandbox, first_bytes, upstream, record).await;
    }
    Ok(())
}

/// Waits for the sandbox's first words, unless the server has the first.
async fn read_opening(sandbox: &mut TcpStream, upstream: &TcpStream) -> io::Result<(Opening, Vec<u8>)> {
    let (mut bytes, mut peeked) = (Vec::new(), [0]);
    for _ in 0..opening::MAX_PIECES {
        bytes.reserve(4096);
        let has_ended = tokio::select! {
            biased;
            read = sandbox.read_buf(&mut bytes) => read? == 0,
            _ = upstream.peek(&mut peeked) => true,
        };
        match opening::read(&bytes) {
            Some(opening) => return Ok((opening, bytes)),
            None if has_ended => return Ok((Opening::Other, bytes)),
            None => {}
        }
    }
    Ok((Opening::Garbled, bytes))
}

/// Many sites share an address, so the name that is asked of the server must be allowed too.
fn check_opening(opening: &Opening, target: &Target, rules: &Rules) -> Result<(), Refusal> {
    let named = |name: Option<&str>| Target { name: name.map(String::from), ..target.clone() };
    match opening {
        Opening::Garbled if rules.check(&named(None)).is_err() => Err(Refusal::denied(
            Denial::Protocol,
            "it began like TLS or HTTP, but the host that it asks for cannot be read",
        )),
        _ => opening.name().map_or(Ok(()), |name| rules.check(&named(Some(name)))),
    }
}
