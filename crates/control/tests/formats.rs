//! Commands, responses and admin commands are sent between hosts, which may run release 0.1.0.

use wayfare_control::{AdminInstruction, Command, RemoteRequest, Response};
use wayfare_format_check::{Schema, check_samples};

#[test]
fn released_names_are_kept() {
    Schema::default()
        .with_root::<Command>("command")
        .with_root::<Response>("response")
        .with_root::<RemoteRequest<Command>>("remote-request")
        .with_root::<AdminInstruction>("instruction")
        .assert_compatible_with("tests/samples/0.1.0/control.schema");
}

#[test]
fn released_messages_lose_nothing() {
    check_samples::<Command>("tests/samples/0.1.0/command.jsonl");
    check_samples::<Response>("tests/samples/0.1.0/response.jsonl");
    check_samples::<RemoteRequest<Command>>("tests/samples/0.1.0/remote-request.jsonl");
    check_samples::<AdminInstruction>("tests/samples/0.1.0/instruction.jsonl");
}
