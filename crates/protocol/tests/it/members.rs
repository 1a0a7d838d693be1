//! Joining, admins, revocation, and changes of key and address.

use wayfare_protocol::{
    Error, InvitationEndReason, InviteOptions, LinkState, NameRequest, OpenError, SecretKey,
    Settlement, State,
};

use crate::simulator::{
    DAY, Host, Op, SECOND, SimulatedHost, Simulator, jump_op, parse_name, queued_jump_op,
};

fn list_member_names(simulator: &Simulator, host: Host) -> Vec<&str> {
    simulator.get_node(host).iter_members().map(|member| member.name().as_str()).collect()
}

fn expect_error_message(outcome: Result<(), Error>) -> String {
    outcome.unwrap_err().to_string()
}

fn create_default_token(simulator: &mut Simulator) -> String {
    invite(simulator, 0, InviteOptions::default())
}

fn invite(simulator: &mut Simulator, admin_host: Host, invite: InviteOptions) -> String {
    simulator.with_node(admin_host, |node| node.create_invitation(invite)).unwrap().1
}

/// Gives `host` an empty disk and a new key.
fn reinstall_host(simulator: &mut Simulator, host: Host) {
    if simulator.is_up(host) {
        simulator.stop_host(host);
    }
    let key = SecretKey::from_bytes(simulator.rng.next_bytes());
    (simulator.hosts[host].disk, simulator.hosts[host].keys) = (Default::default(), vec![key]);
    simulator.start_host(host);
}

fn build_replacement_invite(host: &str) -> InviteOptions {
    InviteOptions { replace: Some(host.into()), ..InviteOptions::default() }
}

#[test]
fn joining_one_member_is_enough_and_needs_no_full_mesh() {
    let hosts = ["a", "b", "c", "d", "e", "f"];
    let mut simulator = Simulator::new(&hosts);
    assert!((0..6).all(|host| list_member_names(&simulator, host) == hosts));
    assert_eq!(simulator.get_node(4).get_link_state(&parse_name("f")), LinkState::Idle);
    assert_eq!(simulator.run_script(4, vec![jump_op("f")]).ran_on, ["f"]);
    assert_eq!(simulator.get_node(4).get_link_state(&parse_name("f")), LinkState::Direct);
    simulator.run_for(400 * SECOND);
    assert_ne!(simulator.get_node(4).get_link_state(&parse_name("f")), LinkState::Direct);
    assert_eq!(simulator.get_node(4).get_link_state(&parse_name("a")), LinkState::Direct);
}

#[test]
fn a_host_that_was_off_learns_who_joined() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    let gamma = simulator.add_host("gamma");
    simulator
        .enrol_host(
            0,
            gamma,
            InviteOptions { tags: vec![parse_name("db")], ..InviteOptions::default() },
        )
        .unwrap();
    simulator.stop_host(0);
    simulator.start_host(1);
    simulator.wait_until(|simulator| list_member_names(simulator, 1).len() == 3);
    assert_eq!(
        simulator.get_node(1).get_member(&parse_name("gamma")).unwrap().tags(),
        [parse_name("db")]
    );
}

#[test]
fn an_invitation_works_once_even_across_a_restart() {
    let mut simulator = Simulator::new(&["alpha"]);
    let (beta, gamma, token) = (
        simulator.add_host("beta"),
        simulator.add_host("gamma"),
        create_default_token(&mut simulator),
    );
    let copied = format!("\u{feff} {}\r\n{}\r\n", &token[..30], token[30..].to_uppercase());
    simulator.join_network(beta, &copied).unwrap();
    simulator.restart_host(0);
    assert!(expect_error_message(simulator.join_network(gamma, &token)).contains("it is spent"));
    assert_eq!(simulator.join_network(beta, &token), Ok(()));
    let elsewhere = invite(&mut simulator, gamma, InviteOptions::default());
    assert_eq!(
        simulator.join_network(beta, &elsewhere),
        Err(Error::AlreadyMember(parse_name("alpha")))
    );
}

#[test]
fn members_redeem_an_unknown_token_until_its_uses_are_exhausted() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    (1..3).for_each(|host| simulator.stop_host(host));
    let token = invite(
        &mut simulator,
        0,
        InviteOptions { uses: 2, tags: vec![parse_name("db")], ..InviteOptions::default() },
    );
    simulator.stop_host(0);
    let [one, two, three] = ["one", "two", "three"].map(|host| simulator.add_host(host));
    simulator.start_host(2);
    simulator.join_network(one, &token).unwrap();
    simulator.start_host(1);
    simulator.run_for(SECOND);
    simulator.join_network(two, &token).unwrap();
    assert!(
        expect_error_message(simulator.join_network(three, &token))
            .contains("spent, having been used 2 times")
    );
    assert_eq!(simulator.run_script(one, vec![jump_op("two")]).errors, []);
    simulator.start_host(0);
    simulator.run_for(SECOND);
    let invitation = simulator.get_node(0).list_invitations().pop().unwrap();
    assert_eq!(invitation.used_by, [parse_name("one"), parse_name("two")]);
    assert_eq!(invitation.end_reason, Some(InvitationEndReason::Spent));
    assert_eq!(
        simulator.get_node(0).get_member(&parse_name("two")).unwrap().tags(),
        [parse_name("db")]
    );
}

#[test]
fn another_admin_revokes_a_token_and_its_users_stay() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    simulator.with_node(0, |node| node.grant_admin("gamma")).unwrap();
    let token = invite(&mut simulator, 0, InviteOptions { uses: 9, ..InviteOptions::default() });
    let (early, late) = (simulator.add_host("early"), simulator.add_host("late"));
    simulator.join_network(early, &token).unwrap();
    simulator.run_for(SECOND);
    simulator.stop_host(0);
    let id = simulator.get_node(2).list_invitations().pop().unwrap().id;
    assert_eq!(simulator.with_node(2, |node| node.revoke_invitation(&id.to_uppercase())), Ok(id));
    simulator.run_for(SECOND);
    simulator.restart_host(1);
    assert!(
        expect_error_message(simulator.join_network(late, &token)).contains("it has been revoked")
    );
    assert_eq!(simulator.run_script(early, vec![jump_op("beta")]).errors, []);
}

#[test]
fn a_host_accepts_an_unknown_members_invitation_only_while_it_is_open() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    let gamma = simulator.add_host("gamma");
    simulator.enrol_host(0, gamma, InviteOptions::default()).unwrap();
    simulator.stop_host(0);
    simulator.hosts[1].clock_skew = 2 * DAY as i64;
    simulator.start_host(1);
    simulator.run_for(60 * SECOND);
    assert_eq!(list_member_names(&simulator, 1), ["alpha", "beta"]);
    simulator.start_host(0);
    simulator.wait_until(|simulator| list_member_names(simulator, 1).len() == 3);
}

#[test]
fn a_reinstalled_host_has_its_name_again_and_repeats_no_number() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma", "delta"]);
    simulator.with_node(0, |node| node.set_tags("gamma", vec![parse_name("db")])).unwrap();
    for _ in 0..3 {
        simulator.run_script(2, vec![jump_op("beta")]);
    }
    simulator.stop_host(3);
    let old = simulator.hosts[2].clone_stopped();
    reinstall_host(&mut simulator, 2);
    let token = invite(&mut simulator, 0, build_replacement_invite("gamma"));
    let omega = simulator.add_host("omega");
    assert!(matches!(simulator.join_network(omega, &token), Err(Error::WrongInvitee { .. })));
    simulator.join_network(2, &token).unwrap();
    assert_eq!(simulator.get_node(2).get_own_member().tags(), [parse_name("db")]);
    assert_eq!(simulator.run_script(2, vec![jump_op("beta")]).ran_on, ["beta"]);
    simulator.start_host(3);
    simulator.run_for(SECOND);
    assert_eq!(simulator.run_script(3, vec![jump_op("gamma")]).ran_on, ["gamma"]);
    simulator.enrol_host(0, omega, InviteOptions::default()).unwrap();
    assert_eq!(simulator.run_script(omega, vec![jump_op("gamma")]).ran_on, ["gamma"]);

    reinstall_host(&mut simulator, 2);
    assert!(expect_error_message(simulator.join_network(2, &token)).contains("spent"));
    simulator.stop_host(2);
    (simulator.hosts[2].keys, simulator.hosts[2].disk) = (old.keys, old.disk);
    simulator.start_host(2);
    simulator.run_for(SECOND);
    assert!(matches!(
        simulator.get_node(2).get_link_state(&parse_name("beta")),
        LinkState::Down(_)
    ));
}

#[test]
fn a_name_server_that_is_reinstalled_answers_again() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.with_node(0, |node| node.appoint_name_server("beta", false)).unwrap();
    simulator.run_for(SECOND);
    reinstall_host(&mut simulator, 1);
    simulator.enrol_host(0, 1, build_replacement_invite("beta")).unwrap();
    simulator.run_for(SECOND);
    let request = simulator.with_node(0, |node| node.submit_name_request(NameRequest::Directory));
    simulator.run_for(SECOND);
    assert_eq!(*simulator.get_node(1).get_name_server(), parse_name("beta"));
    assert!(matches!(
        simulator.with_node(0, |node| node.take_owner_name_response(request)),
        Some(Ok(_))
    ));
}

#[test]
fn an_offer_that_a_reinstalled_host_may_have_had_is_not_made_again() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    simulator.stop_host(2);
    let id = simulator.launch_agent(0, vec![queued_jump_op("gamma")]);
    simulator.run_for(SECOND);
    reinstall_host(&mut simulator, 2);
    simulator.enrol_host(0, 2, build_replacement_invite("gamma")).unwrap();
    simulator.run_for(600 * SECOND);
    assert_eq!(simulator.get_status(&id).state, State::InDoubt);
    simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Resume)).unwrap();
    assert_eq!(simulator.wait_for_agent(&id).errors.len(), 1);
}

#[test]
fn a_founder_comes_back_from_its_keys_and_its_membership() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let backup = simulator.get_node(0).export_membership();
    for _ in 0..3 {
        simulator.run_script(0, vec![jump_op("beta")]);
    }
    let gamma = simulator.add_host("gamma");
    simulator.enrol_host(0, gamma, InviteOptions::default()).unwrap();
    simulator.run_for(SECOND);
    assert_eq!(
        simulator.with_node(0, |node| node.create_invitation(build_replacement_invite("alpha"))),
        Err(Error::Irreplaceable(parse_name("alpha")))
    );
    simulator.stop_host(0);
    simulator.hosts[0].disk = Default::default();
    simulator.start_host(0);
    simulator.with_node(0, |node| node.restore_membership(&backup)).unwrap();
    simulator.restart_host(0);
    simulator.wait_until(|simulator| list_member_names(simulator, 0).len() == 3);
    assert_eq!(
        simulator.run_script(0, vec![jump_op("beta"), jump_op("gamma")]).ran_on,
        ["beta", "gamma"]
    );
}

#[test]
fn a_joining_host_that_missed_the_welcome_can_retry() {
    let mut simulator = Simulator::new(&["alpha"]);
    let (beta, token) = (simulator.add_host("beta"), create_default_token(&mut simulator));
    simulator.with_node(beta, |node| node.join_network(&token, None)).unwrap();
    simulator.wait_until(|simulator| simulator.count_frames_containing("Welcome") == 1);
    simulator.crash_host(beta, true);
    simulator.start_host(beta);
    assert_eq!(simulator.join_network(beta, &token), Ok(()));
}

#[test]
fn a_bad_invitation_says_what_is_wrong() {
    let mut simulator = Simulator::new(&["alpha"]);
    let (beta, token) = (simulator.add_host("beta"), create_default_token(&mut simulator));
    assert_eq!(simulator.join_network(beta, &token[..token.len() - 8]), Err(Error::BadToken));
    assert_eq!(simulator.join_network(beta, "hello"), Err(Error::BadToken));
    simulator.hosts[0].clock_skew = 2 * DAY as i64;
    assert!(expect_error_message(simulator.join_network(beta, &token)).contains("expired"));
    simulator.stop_host(0);
    assert!(expect_error_message(simulator.join_network(beta, &token)).contains("unreachable"));

    let impostor = simulator.add_host("alpha");
    simulator.hosts[impostor].address = simulator.hosts[0].address.take();
    assert!(
        expect_error_message(simulator.join_network(beta, &token))
            .contains("knows no admin that signed")
    );
    assert_eq!(list_member_names(&simulator, impostor), ["alpha"]);
}

#[test]
fn a_second_claim_to_a_name_is_refused_and_spends_no_invitation() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let (twin, gamma, token) = (
        simulator.add_host("beta"),
        simulator.add_host("gamma"),
        create_default_token(&mut simulator),
    );
    assert!(
        expect_error_message(simulator.join_network(twin, &token))
            .contains("already has a host named beta")
    );
    assert_eq!(simulator.join_network(gamma, &token), Ok(()));
}

#[test]
fn only_an_owner_can_add_a_device_to_her_name() {
    let mut simulator = Simulator::new(&["alpha"]);
    let mut machine = SimulatedHost::new(parse_name("beta"), None, [7; 32]);
    machine.owner = parse_name("alpha");
    simulator.hosts.push(machine);
    simulator.start_host(1);
    assert!(
        expect_error_message(simulator.enrol_host(0, 1, InviteOptions::default()))
            .contains("already has an owner named")
    );
    simulator
        .enrol_host(0, 1, InviteOptions { same_owner: true, ..InviteOptions::default() })
        .unwrap();
    assert_eq!(*simulator.get_node(1).get_own_member().owner(), parse_name("alpha"));
}

#[test]
fn only_admins_invite_and_only_the_founder_revokes_them() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let delta = simulator.add_host("delta");
    let message = expect_error_message(simulator.enrol_host(1, delta, InviteOptions::default()));
    assert!(message.contains("run it on alpha") && message.contains("`wayfare admin beta`"));
    simulator.with_node(0, |node| node.grant_admin("beta")).unwrap();
    simulator.run_for(SECOND);
    simulator.stop_host(0);
    simulator.enrol_host(1, delta, InviteOptions::default()).unwrap();
    assert_eq!(simulator.run_script(delta, vec![jump_op("gamma")]).errors, []);
    let alpha = parse_name("alpha");
    assert_eq!(
        simulator.with_node(1, |node| node.revoke_member("alpha")),
        Err(Error::Founder(alpha.clone()))
    );
    simulator.with_node(1, |node| node.set_tags("gamma", vec![parse_name("db")])).unwrap();
    simulator.with_node(1, |node| node.grant_admin("gamma")).unwrap();
    simulator.wait_until(|simulator| simulator.get_node(2).get_own_member().is_admin());
    assert_eq!(simulator.get_node(2).get_own_member().tags(), [parse_name("db")]);
    assert_eq!(
        simulator.with_node(2, |node| node.revoke_member("beta")),
        Err(Error::NotFounder(alpha))
    );
    let omega = simulator.add_host("omega");
    simulator.enrol_host(2, omega, InviteOptions::default()).unwrap();

    simulator.start_host(0);
    simulator.wait_until(|simulator| list_member_names(simulator, 0).len() == 5);
    simulator.with_node(0, |node| node.revoke_member("beta")).unwrap();
    simulator.run_for(SECOND);
    assert!(!simulator.get_node(2).get_own_member().is_admin());
    let last = simulator.add_host("last");
    simulator.enrol_host(0, last, InviteOptions::default()).unwrap();
    assert_eq!(
        simulator
            .run_script(last, vec![jump_op("omega"), jump_op("gamma"), jump_op("delta")])
            .errors,
        []
    );
}

#[test]
fn a_revocation_spreads_closes_links_and_lasts() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    simulator.with_node(0, |node| node.revoke_member("gamma")).unwrap();
    simulator.run_for(SECOND);
    assert_ne!(simulator.get_node(1).get_link_state(&parse_name("gamma")), LinkState::Direct);
    simulator.restart_host(1);
    assert_eq!(
        simulator.run_script(1, vec![jump_op("gamma")]).errors,
        [Error::Revoked(parse_name("gamma"))]
    );
    let errors = simulator.run_script(2, vec![jump_op("beta")]).errors;
    assert!(errors[0].to_string().contains("gamma has been revoked"), "{errors:?}");
}

#[test]
fn a_revoked_admin_enrols_nobody_more_but_its_members_stay() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    simulator.with_node(0, |node| node.grant_admin("beta")).unwrap();
    simulator.run_for(SECOND);
    let (early, late) = (simulator.add_host("early"), simulator.add_host("late"));
    simulator.enrol_host(1, early, InviteOptions::default()).unwrap();
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.revoke_member("beta")).unwrap();
    simulator.run_for(SECOND);
    simulator.enrol_host(1, late, InviteOptions::default()).unwrap();
    assert_eq!(simulator.run_script(early, vec![jump_op("gamma")]).errors, []);
    assert_eq!(simulator.run_script(late, vec![jump_op("gamma")]).errors.len(), 1);
    assert!(!list_member_names(&simulator, 2).contains(&"late"));
}

#[test]
fn a_host_that_moves_stays_the_same_member() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    simulator.hosts[1].address = Some("elsewhere:1".into());
    simulator.start_host(1);
    simulator.run_for(SECOND);
    assert_eq!(simulator.run_script(0, vec![jump_op("elsewhere:1")]).ran_on, ["beta"]);
}

#[test]
fn after_a_rotation_agents_carry_on_and_the_old_key_opens_no_link() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let script =
        vec![jump_op("beta"), Op::Seal("kept".into()), Op::Sleep(9 * SECOND), jump_op("gamma")];
    let id = simulator.launch_agent(0, script);
    simulator.run_for(SECOND);
    let stolen = simulator.hosts[0].clone_stopped();
    simulator.hosts[0].keys.push(SecretKey::from_bytes([9; 32]));
    simulator.restart_host(0);
    assert_eq!(simulator.wait_for_agent(&id).errors, []);
    assert_eq!(
        simulator.get_node(0).open_seals(&id),
        Ok(vec![(parse_name("beta"), "kept".into())])
    );
    assert_eq!(
        simulator.get_node(1).get_member(&parse_name("alpha")).unwrap().key(),
        simulator.get_node(0).get_own_member().key()
    );

    simulator.stop_host(0);
    simulator.hosts[0].keys.pop();
    assert_eq!(simulator.hosts[0].open_node(0, [0; 32]).err(), Some(OpenError::WrongKey));
    simulator.hosts[0].disk = stolen.disk;
    simulator.start_host(0);
    simulator.run_for(SECOND);
    assert!(matches!(
        simulator.get_node(0).get_link_state(&parse_name("beta")),
        LinkState::Down(_)
    ));
}
