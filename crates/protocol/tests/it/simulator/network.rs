//! Simulated connections. Like TCP, each keeps its frames in order until it breaks.

use std::collections::{BTreeMap, BTreeSet};

use wayfare_protocol::{LinkId, describe_frame};

use super::{Event, Host, SECOND, Simulator, Task};

/// One end of a connection: a link of one run of a host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    host: Host,
    run: u64,
    link: LinkId,
}

struct Connection {
    other: Endpoint,
    /// When the last frame that was sent from this end arrives.
    busy_until: u64,
}

#[derive(Default)]
pub struct Network {
    connections: BTreeMap<Endpoint, Connection>,
    /// Pairs of hosts that can't reach each other, the lower first.
    partitions: BTreeSet<(Host, Host)>,
    /// Every frame that has been sent, with its sender and receiver.
    pub history: Vec<(Host, Host, Vec<u8>)>,
    /// Frames to or from this host have their version changed, as if it ran another release.
    pub other_version_host: Option<Host>,
}

impl Simulator {
    fn get_endpoint(&self, host: Host, link: LinkId) -> Endpoint {
        Endpoint { host, run: self.hosts[host].runs, link }
    }

    pub(super) fn connect_hosts(&mut self, host: Host, link: LinkId, address: &str) {
        let listener = self.hosts.iter().position(|it| it.address.as_deref() == Some(address));
        let reachable = |&other: &Host| {
            let pair = (host.min(other), host.max(other));
            self.hosts[other].powered && !self.network.partitions.contains(&pair)
        };
        let other = match listener.filter(reachable) {
            Some(other) if self.is_up(other) => other,
            Some(_) => {
                return self.with_node(host, |node| node.handle_closed(link, "connection refused"));
            }
            None => return self.schedule_task(4 * SECOND, host, Task::DialFailed(link)),
        };
        let key_of = |host: Host| self.hosts[host].keys.last().unwrap().public_key();
        let (my_key, peer_key) = (key_of(host), key_of(other));
        let accepted = self.with_node(other, |node| node.handle_accepted(my_key));
        let (local, remote) = (self.get_endpoint(host, link), self.get_endpoint(other, accepted));
        self.network.connections.insert(local, Connection { other: remote, busy_until: 0 });
        self.network.connections.insert(remote, Connection { other: local, busy_until: 0 });
        self.with_node(host, |node| node.handle_connected(link, peer_key));
    }

    /// Returns the other endpoint of the connection, and the arrival time of a frame that is sent
    /// now.
    fn reserve_transmission(&mut self, from: Endpoint) -> Option<(Endpoint, u64)> {
        let arrival = self.now + self.sample_delay(2);
        let connection = self.network.connections.get_mut(&from)?;
        connection.busy_until = connection.busy_until.max(arrival);
        Some((connection.other, connection.busy_until))
    }

    pub(super) fn send_frame(&mut self, host: Host, link: LinkId, mut frame: Vec<u8>) {
        let Some((to, arrival)) = self.reserve_transmission(self.get_endpoint(host, link)) else {
            return;
        };
        if self.network.other_version_host.is_some_and(|it| it == host || it == to.host) {
            frame[0] += 1;
        }
        self.network.history.push((host, to.host, frame.clone()));
        self.schedule_event(arrival, Event::Frame { to, frame });
    }

    pub(super) fn close_link(&mut self, host: Host, link: LinkId) {
        let end = self.get_endpoint(host, link);
        if let Some((to, arrival)) = self.reserve_transmission(end) {
            self.schedule_event(arrival, Event::Disconnect { to });
        }
        self.network.connections.remove(&end);
    }

    pub(super) fn deliver_frame(&mut self, to: Endpoint, frame: Vec<u8>) {
        if self.network.connections.contains_key(&to) && self.is_current_run(to.host, to.run) {
            self.with_node(to.host, |node| node.handle_frame_bytes(to.link, &frame));
        }
    }

    pub(super) fn deliver_disconnect(&mut self, to: Endpoint) {
        self.network.connections.remove(&to);
        if self.is_current_run(to.host, to.run) {
            self.with_node(to.host, |node| node.handle_closed(to.link, "connection reset"));
        }
    }

    /// Breaks the connections of a crashed `host`. Its peers are notified only if `notifies_peers`.
    pub(super) fn drop_connections(&mut self, host: Host, notifies_peers: bool) {
        let ends: Vec<_> =
            self.network.connections.keys().filter(|end| end.host == host).copied().collect();
        for end in ends {
            if notifies_peers {
                self.close_link(host, end.link);
            }
            self.network.connections.remove(&end);
        }
    }

    /// Partitions hosts `a` and `b`. Frames in flight between them are lost.
    pub fn partition_hosts(&mut self, a: Host, b: Host, notifies_peers: bool) {
        let pair = (a.min(b), a.max(b));
        self.network.partitions.insert(pair);
        let joins = |end: &Endpoint, connection: &mut Connection| {
            pair == (end.host.min(connection.other.host), end.host.max(connection.other.host))
        };
        let cut: Vec<_> = self.network.connections.extract_if(.., joins).collect();
        for (to, _) in cut.into_iter().filter(|_| notifies_peers) {
            self.schedule_event(self.now, Event::Disconnect { to });
        }
    }

    pub fn heal_partitions(&mut self) {
        self.network.partitions.clear();
    }

    /// Sends any frame from one host to another, if they are connected.
    pub fn inject_frame(&mut self, from: Host, to: Host, frame: Vec<u8>) -> bool {
        let mut connections = self.network.connections.iter();
        let end =
            connections.find(|(end, connection)| end.host == from && connection.other.host == to);
        let link = end.map(|(end, _)| end.link);
        link.map(|link| self.send_frame(from, link, frame)).is_some()
    }

    /// Resends the packet at `index` of the history, as a faulty relay or a slow network path
    /// might.
    pub fn replay_frame(&mut self, index: usize) {
        let (from, to, frame) = self.network.history[index].clone();
        let text = describe_frame(&frame).unwrap();
        if ["Packet", "Forward", "Deliver"].iter().any(|kind| text.starts_with(kind)) {
            self.inject_frame(from, to, frame);
        }
    }

    /// Prints the frame history and each host's state, to diagnose a failure.
    pub fn print_history(&self) {
        let frames = self.network.history.iter().map(|(from, to, frame)| {
            let (from, to) = (&self.hosts[*from].name, &self.hosts[*to].name);
            format!("{from} to {to}: {}", describe_frame(frame).unwrap())
        });
        frames.filter(|it| !it.ends_with("KeepAlive")).take(1000).for_each(|it| println!("{it}"));
        for machine in &self.hosts {
            println!("{} noted {:?}", machine.name, machine.notices);
            for (id, agent) in &machine.disk.agents {
                println!("{} holds {id}: {:.2000}", machine.name, format!("{agent:?}"));
            }
        }
    }

    /// Returns the number of sent frames whose description contains `word`.
    pub fn count_frames_containing(&self, word: &str) -> usize {
        let frames = self.network.history.iter();
        frames.filter(|(.., frame)| describe_frame(frame).unwrap().contains(word)).count()
    }
}
