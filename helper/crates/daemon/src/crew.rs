//! The packet threads together. Each has an edge and ports of its own, and they share nothing.

use crate::config::Config;
use crate::edge::{Edge, Plan};
use crate::ports::{Layout, Ports};
use crate::relay::Relay;
use crate::share::Seat;
use crate::worker::Worker;
use anyhow::Result;
use serde_json::{Value, json};

/// Of these the largest counts, and of the next only the leader's.
const LARGEST: [&str; 3] = ["longest_burst", "longest_delay_us", "epoch"];
const LEADERS: [&str; 5] = ["report", "bounds", "titrator", "share", "mtu"];

pub struct Crew {
    /// The first is the leader, which alone speaks for the edge.
    members: Vec<Member>,
}

struct Member {
    worker: Worker,
    /// The ports that it has open.
    layout: Option<Layout>,
}

/// A change for which nothing can fail any more: each worker's plan, and any new ports.
pub struct Prepared(Vec<(Plan, Option<Layout>, Option<Option<Ports>>)>);

impl Crew {
    pub fn spawn(relay: Option<Relay>) -> Result<Self> {
        let worker = Worker::spawn(relay)?;
        let members = vec![Member {
            worker,
            layout: None,
        }];
        Ok(Self { members })
    }

    fn hire(&mut self, count: usize) -> Result<()> {
        while self.members.len() < count {
            let worker = Worker::spawn(None)?;
            self.members.push(Member {
                worker,
                layout: None,
            });
        }
        Ok(())
    }

    pub fn layout(&self) -> Option<&Layout> {
        self.members[0].layout.as_ref()
    }

    pub fn is_detached(&self) -> bool {
        (self.members.iter()).any(|each| each.layout.is_some() && !each.worker.is_attached())
    }

    pub fn prepare(&mut self, config: &Config) -> Result<Prepared> {
        self.hire(config.workers)?;
        let seats = Seat::all(config.workers).zip(&self.members);
        let prepare = |(seat, member): (Seat, &Member)| {
            let layout = Layout::of(config, seat);
            let reopen = layout != member.layout || !member.worker.is_attached();
            let ports = layout
                .as_ref()
                .filter(|_| reopen)
                .map(Ports::open)
                .transpose()?;
            Ok((
                Plan::new(config.clone(), seat)?,
                layout,
                reopen.then_some(ports),
            ))
        };
        seats.map(prepare).collect::<Result<_>>().map(Prepared)
    }

    pub fn commit(&mut self, Prepared(changes): Prepared) {
        let count = changes.len();
        let mut former = Vec::new();
        for (member, (plan, layout, ports)) in self.members.iter_mut().zip(changes) {
            former.push(member.worker.configure(plan, ports));
            member.layout = layout;
        }
        self.members.truncate(count);
    }

    pub fn close_ports(&self) {
        (self.members.iter()).for_each(|each| drop(each.worker.replace_ports(None)));
    }

    pub fn with_edges(&self, job: impl Fn(&mut Edge) + Clone + Send + 'static) {
        for member in &self.members {
            member.worker.with_edge(job.clone());
        }
    }

    pub fn with_leader(&self, job: impl FnOnce(&mut Edge) + Send + 'static) {
        self.members[0].worker.with_edge(job);
    }

    /// Tells the leader what the others have seen, for its heartbeats.
    pub fn gather_reports(&self) {
        if let [leader, others @ ..] = &self.members[..]
            && !others.is_empty()
        {
            let reports = others
                .iter()
                .filter_map(|each| each.worker.with_edge(Edge::reports));
            let reports: Vec<_> = reports.collect();
            leader.worker.with_edge(move |edge| edge.hear_of(&reports));
        }
    }

    pub fn status(&self) -> Value {
        let mut statuses = self.members.iter().map(|each| json!(each.worker.status()));
        let mut sum = statuses.next().expect("there is a leader");
        let mut frames = vec![frames_of(&sum)];
        for status in statuses {
            frames.push(frames_of(&status));
            add("", &mut sum, &status);
        }
        sum["workers"] = json!(frames);
        sum
    }
}

/// The originals that one worker has encoded or received.
fn frames_of(status: &Value) -> u64 {
    let peers = status["peers"]
        .as_object()
        .into_iter()
        .flat_map(|peers| peers.values());
    let counts =
        peers.flat_map(|peer| ["sent", "received"].map(|way| peer[way]["packets"].as_u64()));
    counts.flatten().sum()
}

fn add(key: &str, sum: &mut Value, more: &Value) {
    match (&mut *sum, more) {
        _ if LEADERS.contains(&key) => {}
        (Value::Object(sums), Value::Object(more)) => {
            for (name, more) in more {
                // A peer may have any name.
                let inner = if key == "peers" { "" } else { name };
                add(inner, sums.entry(name).or_insert(Value::Null), more);
            }
        }
        (Value::Array(sums), Value::Array(more)) => {
            (sums.iter_mut().zip(more)).for_each(|(sum, more)| add("", sum, more));
        }
        (Value::Number(one), Value::Number(other)) => {
            let (one, other) = (one.as_u64().unwrap_or(0), other.as_u64().unwrap_or(0));
            *sum = json!(if LARGEST.contains(&key) {
                one.max(other)
            } else {
                one + other
            });
        }
        (Value::Bool(one), Value::Bool(other)) if key == "detour" => *one |= other,
        (Value::Null, _) => *sum = more.clone(),
        _ => {}
    }
}
