//! Carries out the schedule, and mends each fault when its time is up.

use std::time::Duration;

use claw_tests::{postgres::Postgres, *};
use futures_util::{SinkExt, future::join_all};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::TcpSocket,
    time::{Instant, sleep},
};

use super::{
    cluster::{Cluster, Member, token_of},
    provider::Provider,
    record::{Record, Span, Struck, TENANTS, now},
    schedule::{Fault, Lane, Schedule, Step},
};

pub struct Nemesis<'a> {
    pub cluster: &'a Cluster,
    pub provider: &'a Provider,
    pub record: &'a Mutex<Record>,
    pub postgres: tokio::sync::Mutex<Postgres>,
    pub nats: tokio::sync::Mutex<Vec<Nats>>,
}

impl Nemesis<'_> {
    /// Starts faults for `length`, and returns when the last is mended.
    pub async fn run(&self, schedule: Schedule, length: Duration) {
        let start = Instant::now();
        tokio::join!(
            async {
                let opening = (length / 8).max(Duration::from_secs(5));
                self.follow(schedule.opening, start + opening).await;
                self.follow(schedule.pods, start + length).await;
            },
            self.follow(schedule.nats, start + length),
            self.follow(schedule.postgres, start + length),
            self.follow(schedule.outside, start + length),
            self.follow(schedule.settings, start + length),
        );
    }

    async fn follow(&self, lane: Lane, until: Instant) {
        for step in lane {
            if Instant::now() + step.pause > until {
                return;
            }
            sleep(step.pause).await;
            let Some(member) = self.target(&step) else {
                continue;
            };
            let from = now();
            let pod = self.strike(&step, &member).await;
            self.record.lock().faults.push(Struck {
                fault: step.fault,
                pod,
                span: Span::new(from, now()),
            });
        }
    }

    fn target(&self, step: &Step) -> Option<std::sync::Arc<Member>> {
        let spares_oldest = matches!(step.fault, Fault::Kill | Fault::Drain);
        let aim = if spares_oldest {
            1 + step.aim % 2
        } else {
            step.aim
        };
        self.cluster.member(aim)
    }

    /// Returns the name of the pod, if the fault hit only one.
    async fn strike(&self, step: &Step, member: &Member) -> Option<String> {
        let (cluster, lasting) = (self.cluster, sleep(step.duration));
        match step.fault {
            Fault::Kill => {
                cluster.end(member, Signal::SIGKILL).await;
                lasting.await;
                cluster.add().await;
            }
            Fault::KillAll => {
                let members = cluster.members();
                join_all(members.iter().map(|it| cluster.end(it, Signal::SIGKILL))).await;
                join_all(members.iter().map(|_| cluster.add())).await;
                return None;
            }
            Fault::Freeze => {
                member.signal(Signal::SIGSTOP);
                lasting.await;
                member.signal(Signal::SIGCONT);
            }
            Fault::Drain => {
                cluster.end(member, Signal::SIGTERM).await;
                cluster.add().await;
            }
            Fault::RollingRestart => {
                for member in cluster.members() {
                    cluster.add().await;
                    cluster.end(&member, Signal::SIGTERM).await;
                }
                return None;
            }
            Fault::Add => {
                let added = cluster.add().await;
                lasting.await;
                cluster.end(&added, Signal::SIGTERM).await;
                return Some(added.name.clone());
            }
            Fault::NatsRestart | Fault::NatsDown => {
                // Of a cluster, one, two or all servers stop.
                let mut all = self.nats.lock().await;
                let size = all.len();
                all.rotate_left(step.aim % size);
                let servers = &mut all[..=step.aim / size % size];
                servers.iter_mut().for_each(Nats::stop);
                lasting.await;
                join_all(servers.iter_mut().map(Nats::start)).await;
                return None;
            }
            Fault::PostgresRestart | Fault::PostgresDown => {
                let mut postgres = self.postgres.lock().await;
                postgres.stop();
                lasting.await;
                postgres.start().await;
                return None;
            }
            Fault::NatsCutOff => {
                let links = member.to_nats.iter().zip(&cluster.nats_addresses);
                join_all(links.map(|(relay, server)| cut_off(relay, server, sleep(step.duration))))
                    .await;
            }
            Fault::SettingsChange => {
                cluster.change_settings();
                return None;
            }
            Fault::PostgresCutOff => {
                cut_off(&member.to_postgres, &cluster.postgres_address, lasting).await;
            }
            Fault::CommitUnanswered => {
                member.to_postgres.leave_commits_unanswered(true);
                lasting.await;
                member.to_postgres.leave_commits_unanswered(false);
            }
            Fault::ProviderStalls
            | Fault::ProviderResets
            | Fault::Provider429
            | Fault::Provider500 => {
                self.provider.suffer(Some(step.fault));
                lasting.await;
                self.provider.suffer(None);
                return None;
            }
            Fault::ClientStopsReading => {
                let asking = tokio::time::timeout(step.duration, ask_and_never_read(member));
                let (_socket, ()) = tokio::join!(asking, lasting);
            }
        }
        Some(member.name.clone())
    }
}

/// Neither side is told. A connection that has lost bytes is of no use afterwards.
async fn cut_off(relay: &Relay, server: &str, lasting: impl Future<Output = ()>) {
    relay.silence();
    lasting.await;
    relay.cut();
    relay.open(server);
}

/// Returns the open socket, unless another fault got in the way.
async fn ask_and_never_read(pod: &Pod) -> Option<impl Sized> {
    let tcp = TcpSocket::new_v4().ok()?;
    tcp.set_recv_buffer_size(2048).ok()?;
    let tcp = tcp.connect(pod.address().parse().ok()?).await.ok()?;
    let (mut socket, _) = tokio_tungstenite::client_async(pod.url(), tcp).await.ok()?;
    let mut connect = connect_params();
    connect["auth"]["token"] = token_of(TENANTS[0]).into();
    let history = ("chat.history", json!({"sessionKey": "s0", "limit": 200}));
    let requests = [("connect", connect)].into_iter().chain(vec![history; 50]);
    for (id, (method, params)) in requests.enumerate() {
        let frame =
            json!({"type": "req", "id": id.to_string(), "method": method, "params": params});
        socket.send(frame.to_string().into()).await.ok()?;
    }
    Some(socket)
}
