//! TCP on loopback.

use std::time::Duration;

use wayfare_engine::os::{Direction, Endpoint, Handle, OsReply, OsRequest, Watch};
use wayfare_os::{AddressPattern, Grant, Permission};

use crate::support::{Agent, build_missing_permission_error, classify_result, extract_handle};

fn build_loopback_endpoint(port: u16) -> Endpoint {
    Endpoint { host: "127.0.0.1".into(), port }
}

fn start_listener(agent: &mut Agent) -> (Handle, Endpoint) {
    let listener = extract_handle(
        agent.send_request(OsRequest::Listen { on: build_loopback_endpoint(0) }).unwrap(),
    );
    let Ok(OsReply::Addresses { mut local, peer: None }) =
        agent.send_request(OsRequest::SocketAddresses { handle: listener })
    else {
        panic!()
    };
    (listener, local.remove(0))
}

fn build_connect_request(to: &Endpoint, wait: bool) -> OsRequest {
    OsRequest::Connect { to: to.clone(), from: None, wait }
}

fn is_ready(
    agent: &mut Agent,
    handle: Handle,
    direction: Direction,
    timeout: Option<Duration>,
) -> bool {
    let watches = vec![Watch { handle, direction }];
    agent.send_request(OsRequest::Poll { watches: watches.clone(), timeout })
        == Ok(OsReply::Ready(watches))
}

#[test]
fn a_client_and_a_server_talk_and_half_close() {
    for wait in [true, false] {
        let mut agent = Agent::new_own();
        let (listener, address) = start_listener(&mut agent);
        assert_eq!(
            classify_result(agent.send_request(OsRequest::Listen { on: address.clone() })),
            "EADDRINUSE"
        );
        assert_eq!(
            agent.send_request(OsRequest::Accept { handle: listener, wait: false }),
            Ok(OsReply::NotReady)
        );
        assert!(!is_ready(&mut agent, listener, Direction::Read, Some(Duration::from_millis(1))));

        let client =
            extract_handle(agent.send_request(build_connect_request(&address, wait)).unwrap());
        let server = extract_handle(
            agent.send_request(OsRequest::Accept { handle: listener, wait: true }).unwrap(),
        );
        assert!(is_ready(&mut agent, client, Direction::Write, None));
        assert_eq!(
            agent.send_request(OsRequest::SocketError { handle: client }),
            Ok(OsReply::Done)
        );
        for (from, to, text) in [(client, server, "ping"), (server, client, "pong")] {
            agent.send_request(OsRequest::Write { handle: from, bytes: text.into() }).unwrap();
            agent
                .send_request(OsRequest::CloseHalf { handle: from, direction: Direction::Write })
                .unwrap();
            assert_eq!(agent.read_to_end(to).unwrap(), text);
        }
    }
}

#[test]
fn a_refused_connection_is_reported_now_or_later() {
    // Bound but not listening, so that the port is ours and refuses.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = build_loopback_endpoint(closed.local_addr().unwrap().as_socket().unwrap().port());
    let mut agent = Agent::new_own();
    assert_eq!(
        classify_result(agent.send_request(build_connect_request(&address, true))),
        "ECONNREFUSED"
    );
    let socket =
        extract_handle(agent.send_request(build_connect_request(&address, false)).unwrap());
    assert!(is_ready(&mut agent, socket, Direction::Write, None));
    assert_eq!(
        classify_result(agent.send_request(OsRequest::SocketError { handle: socket })),
        "ECONNREFUSED"
    );
}

#[test]
fn a_visitor_connects_and_listens_only_where_granted() {
    let mut server = Agent::new_own();
    let ((_, granted), (_, other)) = (start_listener(&mut server), start_listener(&mut server));
    let mut agent = Agent::new_visitor(&[], &[]);
    agent.add_grant(Grant::Connect(AddressPattern::from(&granted)));
    assert_eq!(
        agent.send_request(build_connect_request(&other, true)),
        build_missing_permission_error(Permission::Connect(other))
    );
    assert_eq!(
        classify_result(agent.send_request(build_connect_request(
            &Endpoint { host: "localhost".into(), ..granted },
            true
        ))),
        "ok"
    );

    assert_eq!(
        agent.send_request(OsRequest::Listen { on: build_loopback_endpoint(0) }),
        build_missing_permission_error(Permission::Listen(build_loopback_endpoint(0)))
    );
    agent.add_grant(Grant::Listen(AddressPattern::parse("127.0.0.1:*").unwrap()));
    assert_ne!(start_listener(&mut agent).1.port, 0);
}
