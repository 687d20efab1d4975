//! Says which limits and refusals a command met, and what to do about them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use pols_api::{
    EventType, Notice, NoticeKind, Timestamp, Verdict, limits, text::shortened, text::size_in_words,
};
use pols_channel::proto::{self, Obstacle};

use crate::Handle;

const NAMED_DENIALS: usize = 3;
const REASON_CHARS: usize = 300;
/// A program that is killed and started again for hours must not fill the timeline.
const LIMIT_EVENT_PAUSE: Duration = Duration::from_secs(60);
const USE_A_VM: &str = "A sandbox with the vm runtime can.";

/// Of memory kills, and of refused forks.
#[derive(Default)]
pub(crate) struct LimitCounts([Count; 2]);

#[derive(Default)]
struct Count {
    /// `None` before the guest's first report.
    reported: Option<u64>,
    recorded_at: Option<Instant>,
}

impl Handle {
    pub fn notices(&self, exit: &proto::ExecExit) -> Vec<Notice> {
        let obstacles: BTreeSet<Obstacle> = exit.obstacles().collect();
        let mut notices: Vec<_> =
            obstacles.into_iter().filter_map(|obstacle| self.notice(obstacle)).collect();
        if exit.code != 0 {
            notices.extend(self.denials(exit.started_unix_millis.into(), exit.ended_unix_millis.into()));
        }
        notices
    }

    /// Also for what no command started, such as a service or a terminal's program.
    pub(crate) fn record_limits(&self, state: &proto::GuestState) {
        let reports =
            [(Obstacle::MemoryLimit, state.memory_kills), (Obstacle::ProcessLimit, state.refused_forks)];
        for (count, (obstacle, now)) in self.limit_counts.lock().0.iter_mut().zip(reports) {
            let has_risen = count.reported.replace(now).is_some_and(|before| now > before);
            let is_due = has_risen && count.recorded_at.is_none_or(|at| at.elapsed() >= LIMIT_EVENT_PAUSE);
            if let Some(notice) = is_due.then(|| self.notice(obstacle)).flatten() {
                count.recorded_at = Some(Instant::now());
                self.store.queue_event(self.event(EventType::SandboxLimit, &reported(&notice)));
            }
        }
    }

    fn notice(&self, obstacle: Obstacle) -> Option<Notice> {
        let refused = |message: &str| (NoticeKind::Refused, message.to_owned());
        let shared_kernel = |what: &str| {
            refused(&format!("A container shares the host's kernel, so it cannot {what}. {USE_A_VM}"))
        };
        let (kind, message) = match obstacle {
            Obstacle::Unknown => return None,
            Obstacle::MemoryLimit => (
                NoticeKind::MemoryLimit,
                format!(
                    "The sandbox ran out of memory at its limit of {}, and a process was killed. Use less memory, or a \
                     larger size.",
                    size_in_words(self.resources.lock().memory_bytes)
                ),
            ),
            Obstacle::ProcessLimit => (
                NoticeKind::ProcessLimit,
                format!(
                    "The sandbox reached its limit of {} processes and threads. End some, or use a larger size.",
                    self.resources.lock().cpus * limits::PROCESSES_PER_CPU
                ),
            ),
            Obstacle::DiskLimit => (
                NoticeKind::DiskLimit,
                format!(
                    "The sandbox's disk is full, at its limit of {}. Delete files, or give it a larger disk.",
                    size_in_words(self.resources.lock().disk_bytes)
                ),
            ),
            Obstacle::NoRoot => refused(
                "This sandbox was made without root. Work as its user, or use a sandbox that has root.",
            ),
            Obstacle::Kernel => shared_kernel(
                "load modules, change the kernel's settings, clock or swap, read its log, or use perf, BPF or io_uring",
            ),
            Obstacle::Device => shared_kernel("make or open devices other than FUSE and TUN"),
            Obstacle::SystemCall => {
                shared_kernel("run a program whose system calls its filter does not cover, such as x32")
            }
            Obstacle::SocketFamily => shared_kernel(
                "open vsock or AF_ALG sockets, nor any socket from a 32-bit program that uses socketcall",
            ),
            Obstacle::IdRange => refused(&format!(
                "A container's files can have only owners below {}. Give them another owner in the image, or unpack \
                 with `tar --no-same-owner`. A sandbox with the vm runtime has every id.",
                limits::CONTAINER_IDS
            )),
            Obstacle::Ulimit => refused(
                "A container cannot raise a hard limit. Ask for no more than `ulimit -Ha` shows, or leave the setting out.",
            ),
        };
        Some(Notice { kind, message })
    }

    fn denials(&self, from: Timestamp, until: Timestamp) -> Vec<Notice> {
        let (connections, masks) = (self.gateway.connections(&self.id), self.known_masks());
        let denied = connections
            .iter()
            .filter(|one| one.verdict == Verdict::Denied && (from..=until).contains(&one.at));
        let reasons: BTreeSet<_> = denied.filter_map(|one| one.reason.as_deref()).collect();
        let notice = |reason| Notice {
            kind: NoticeKind::NetworkDenied,
            message: format!(
                "A connection was denied while it ran: {}.",
                shortened(&masks.apply(reason), REASON_CHARS)
            ),
        };
        reasons.into_iter().take(NAMED_DENIALS).map(notice).collect()
    }
}

/// For the timeline, which marks what a guest says of itself.
pub(super) fn reported(notice: &Notice) -> String {
    let mark = if notice.kind == NoticeKind::NetworkDenied { "" } else { " (reported by the sandbox)" };
    format!("{}{mark}", notice.message)
}
