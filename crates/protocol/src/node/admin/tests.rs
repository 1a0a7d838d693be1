use crate::node::fixture::{
    create_node, create_two_members, drain_actions, launch_agent, parse_name,
};
use crate::{Action, Error};

#[test]
fn local_commands_execute_one_at_a_time() {
    let mut node = create_node("alpha");
    let hosts = [parse_name("alpha")];
    let numbers =
        [1, 2].map(|body| node.admin_mut().submit_admin_command(&hosts, vec![body]).unwrap());
    for number in numbers {
        assert!(
            matches!(&drain_actions(&mut node)[..], [Action::ExecuteAdminCommand { command, .. }] if command.number == number)
        );
        node.admin_mut().complete_admin_command(Ok(String::new()));
    }
}

#[test]
fn only_a_host_of_the_owner_may_inspect_an_agent() {
    let (mut alpha, _) = create_two_members();
    let id = launch_agent(&mut alpha);
    assert_eq!(alpha.admin().authorize_inspection(&parse_name("alpha"), &id), Ok(()));
    let result = alpha.admin().authorize_inspection(&parse_name("beta"), &id);
    assert!(matches!(result, Err(Error::NotOwner { .. })));
}
