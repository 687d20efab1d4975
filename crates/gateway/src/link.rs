//! One boot of one sandbox: its packets, its listener and the tasks that serve them.

use std::{collections::HashMap, io, net::SocketAddr, os::fd::OwnedFd, sync::Arc, time::Duration};

use parking_lot::Mutex;
use pols_api::Denial;
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, oneshot, watch},
    task::JoinSet,
};

use crate::{
    Rules, Shared, connection,
    dns::{self, Dns},
    packet::{self, Flow, Packet, Unreachable},
    records::Records,
    rules::{Refusal, Target},
};

const MAX_CONNECTIONS: usize = 1024;
/// It passes only if the sandbox has given up on the connection.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MAX_PACKET_BYTES: usize = 1500;

pub struct Link {
    pub shared: Arc<Shared>,
    pub records: Arc<Records>,
    pub rules: watch::Sender<Arc<Rules>>,
    pub dns: Dns,
    packets: AsyncFd<OwnedFd>,
    flows: Mutex<HashMap<Flow, Known>>,
    connections: Arc<Semaphore>,
}

/// A connection that is being served, whose repeated SYNs are ignored.
struct Known {
    sequence: u32,
    arrival: Option<oneshot::Sender<TcpStream>>,
}

impl Link {
    pub fn new(
        shared: Arc<Shared>,
        packets: OwnedFd,
        rules: Rules,
        records: Arc<Records>,
    ) -> io::Result<Self> {
        #[expect(unsafe_code)]
        // SAFETY: an owned descriptor stays open and the same for as long as the result holds it.
        let packets = unsafe { AsyncFd::register(packets) }?;
        Ok(Self {
            dns: Dns::new(shared.lookups.clone(), shared.dialer.proxy.is_some()),
            rules: watch::Sender::new(Arc::new(rules)),
            flows: Mutex::default(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            shared,
            records,
            packets,
        })
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    pub fn set_rules(&self, rules: Rules) {
        self.rules.send_replace(Arc::new(rules));
    }

    /// Dropping this future closes every connection.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        tokio::select! {
            Err(error) = self.read_packets() => tracing::warn!(%error, "cannot read a sandbox's packets"),
            () = self.accept(listener) => {}
        }
    }

    async fn read_packets(self: &Arc<Self>) -> io::Result<()> {
        let (mut tasks, mut buffer) = (JoinSet::new(), vec![0; MAX_PACKET_BYTES]);
        loop {
            let read = |packets: &OwnedFd| Ok(rustix::io::read(packets, &mut buffer[..])?);
            tokio::select! {
                length = self.packets.async_io(Interest::READABLE, read) => {
                    self.receive(&buffer[..length?.min(MAX_PACKET_BYTES)], &mut tasks);
                }
                Some(_) = tasks.join_next() => {}
            }
            // A flood from one sandbox must leave this thread to the others.
            tokio::task::consume_budget().await;
        }
    }

    fn receive(self: &Arc<Self>, bytes: &[u8], tasks: &mut JoinSet<()>) {
        let turn_away = |flow, code, what| {
            let reason = format!("{what} cannot leave a sandbox; only TCP and DNS do");
            self.records.refused(&self.target(flow), &Refusal::denied(Denial::Protocol, reason));
            self.send(&packet::unreachable(flow, code, bytes));
        };
        match packet::parse(bytes) {
            Some(Packet::Syn { flow, sequence }) => self.begin(flow, sequence, bytes, tasks),
            Some(Packet::Datagram { flow, payload }) if flow.remote.port() == dns::PORT => {
                let Some(permit) = self.dns.admit() else { return };
                let (link, query) = (self.clone(), payload.to_vec());
                tasks.spawn(async move {
                    if let Some(reply) = link.dns.answer_datagram(permit, &query, &link.rules()).await {
                        link.send(&packet::datagram(flow, &reply));
                    }
                });
            }
            Some(Packet::Datagram { flow, .. }) => turn_away(flow, Unreachable::Port, "UDP"),
            Some(Packet::Ping { flow }) => turn_away(flow, Unreachable::Prohibited, "ICMP"),
            None => {}
        }
    }

    fn begin(self: &Arc<Self>, flow: Flow, sequence: u32, packet: &[u8], tasks: &mut JoinSet<()>) {
        if self.flows.lock().get(&flow).is_some_and(|known| known.sequence == sequence) {
            return;
        }
        self.flows.lock().insert(flow, Known { sequence, arrival: None });
        let syn = Syn { link: self.clone(), flow, sequence, packet: packet.to_vec() };
        let reason = match [&self.connections, &self.shared.connections]
            .map(|all| all.clone().try_acquire_owned())
        {
            slots @ [Ok(_), Ok(_)] => {
                tasks.spawn(async move {
                    connection::serve(&syn).await;
                    drop(slots);
                });
                return;
            }
            [Err(_), _] => format!("the sandbox has {MAX_CONNECTIONS} connections open, which is its limit"),
            _ => "the server has as many connections open as its limit on open files allows".into(),
        };
        self.records.refused(&self.target(flow), &Refusal::denied(Denial::Limit, reason));
        syn.reset();
    }

    async fn accept(&self, listener: TcpListener) {
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                // Out of descriptors, as a rule.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if let (SocketAddr::V4(sandbox), Ok(SocketAddr::V4(remote))) = (peer, stream.local_addr())
                && let Some(known) = self.flows.lock().get_mut(&Flow { sandbox, remote })
                && let Some(arrival) = known.arrival.take()
            {
                let _ = arrival.send(stream);
            }
        }
    }

    pub fn target(&self, flow: Flow) -> Target {
        self.dns.target(flow.remote, &self.rules())
    }

    fn send(&self, packet: &[u8]) {
        // As on any link, a packet may be lost.
        let _ = rustix::io::write(self.packets.get_ref(), packet);
    }
}

/// A sandbox's request for a connection. Until it is answered, the sandbox waits as for a distant host.
pub struct Syn {
    pub link: Arc<Link>,
    pub flow: Flow,
    sequence: u32,
    packet: Vec<u8>,
}

impl Syn {
    /// Lets the handshake finish.
    pub async fn accept(&self) -> Option<TcpStream> {
        let (arrival, arrived) = oneshot::channel();
        self.link.flows.lock().get_mut(&self.flow).filter(|known| known.sequence == self.sequence)?.arrival =
            Some(arrival);
        self.link.send(&self.packet);
        tokio::time::timeout(HANDSHAKE_LIMIT, arrived).await.ok()?.ok()
    }

    pub fn reset(&self) {
        self.link.send(&packet::reset(self.flow, self.sequence));
    }

    pub fn report_unreachable(&self) {
        self.link.send(&packet::unreachable(self.flow, Unreachable::Host, &self.packet));
    }
}

impl Drop for Syn {
    fn drop(&mut self) {
        let mut flows = self.link.flows.lock();
        if flows.get(&self.flow).is_some_and(|known| known.sequence == self.sequence) {
            flows.remove(&self.flow);
        }
    }
}
