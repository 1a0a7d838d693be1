//! Files, handles and the process environment. Operations that both principals may perform are
//! tested with both.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use wayfare_engine::os::{
    Attributes, Creation, FileKind, Handle, OpenOptions, OsReply, OsRequest, Whence,
};
use wayfare_os::{ProcessEnvironment, Session, Streams};

use crate::support::{
    Agent, build_copy_request, build_mkdir_request, build_remove_request, build_rename_request,
    classify_result, extract_handle,
};

fn create_both_agents() -> [Agent; 2] {
    [Agent::new_own(), Agent::new_visitor(&["data", "drop"], &["drop"])]
}

#[test]
fn a_file_is_written_sought_truncated_and_read() {
    for mut agent in create_both_agents() {
        let handle =
            agent.open_file("drop/a", OpenOptions { read: true, ..OpenOptions::WRITE }).unwrap();
        agent.send_request(OsRequest::Write { handle, bytes: "abcdef".into() }).unwrap();
        agent.send_request(OsRequest::Truncate { handle, length: 5 }).unwrap();
        assert_eq!(
            agent.send_request(OsRequest::Seek { handle, offset: -3, whence: Whence::End }),
            Ok(OsReply::Number(2))
        );
        assert_eq!(agent.read_to_end(handle).unwrap(), "cde");
        assert!(OsRequest::Close { handle }.is_effect());

        let handle = agent.open_file("drop/a", OpenOptions::APPEND).unwrap();
        agent.send_request(OsRequest::Write { handle, bytes: "!".into() }).unwrap();
        assert_eq!(agent.read_file("drop/a").unwrap(), "abcde!");
        assert!(
            !OsRequest::Close { handle: agent.open_file("drop/a", OpenOptions::READ).unwrap() }
                .is_effect()
        );
    }
}

#[test]
fn errors_carry_their_posix_names() {
    for mut agent in create_both_agents() {
        agent.create_symlink("data/loop", "loop");
        agent.write_file("drop/a", "").unwrap();
        assert_eq!(
            agent.read_file("data/none").unwrap_err().to_string(),
            "no such file or directory"
        );
        for (path, name) in [
            ("", "ENOENT"),
            ("data/file/x", "ENOTDIR"),
            ("data/loop", "ELOOP"),
            ("data/file\0", "EINVAL"),
            ("data", "EISDIR"),
        ] {
            assert_eq!(classify_result(agent.read_file(path)), name, "{path}");
        }
        assert_eq!(
            classify_result(agent.open_file(
                "drop/a",
                OpenOptions { creation: Creation::Always, ..OpenOptions::WRITE }
            )),
            "EEXIST"
        );
        assert_eq!(classify_result(agent.send_request(build_mkdir_request("drop/a"))), "EEXIST");
    }
}

#[test]
fn trees_are_made_copied_moved_listed_and_removed() {
    for mut agent in create_both_agents() {
        agent.send_request(build_mkdir_request("drop/a/b/c/")).unwrap();
        agent.send_request(build_mkdir_request("drop/a/b")).unwrap();
        agent.write_file("drop/a/b/f", "text").unwrap();
        agent.create_symlink("drop/a/out", agent.get_path("secret"));
        let attributes =
            Attributes { permissions: Some(0o640), modified: Some(1000), ..Attributes::default() };
        agent
            .send_request(OsRequest::SetAttributes { path: "drop/a/b/f".into(), attributes })
            .unwrap();

        assert_eq!(
            classify_result(agent.send_request(build_copy_request("drop/a", "drop/a/b/inside"))),
            "EINVAL"
        );
        agent.send_request(build_copy_request("drop/a", "drop/copy")).unwrap();
        let keep =
            OsRequest::Rename { from: "drop/copy".into(), to: "drop/a".into(), replace: false };
        assert_eq!(classify_result(agent.send_request(keep)), "EEXIST");
        agent.send_request(build_rename_request("drop/copy", "drop/moved")).unwrap();
        let file = agent.get_path("drop/moved/b/f").metadata().unwrap();
        assert_eq!((file.len(), file.permissions().mode() & 0o777, file.mtime()), (4, 0o640, 1000));

        let Ok(OsReply::Entries(entries)) =
            agent.send_request(OsRequest::List { path: "drop/moved".into() })
        else {
            panic!()
        };
        let entries: Vec<_> =
            entries.iter().map(|entry| (entry.name.as_str(), entry.kind)).collect();
        assert_eq!(entries, [("b", FileKind::Directory), ("out", FileKind::Link)]);

        assert_eq!(
            classify_result(
                agent.send_request(OsRequest::Remove {
                    path: "drop/moved".into(),
                    recursive: false
                })
            ),
            "ENOTEMPTY"
        );
        agent.send_request(build_remove_request("drop/moved")).unwrap();
        assert!(!agent.get_path("drop/moved").exists());
        assert_eq!(agent.read_from_disk("secret/file").unwrap(), "secret/file");
    }
}

#[test]
fn copying_a_file_onto_itself_keeps_it() {
    for mut agent in create_both_agents() {
        agent.write_file("drop/a", "text").unwrap();
        agent.send_request(build_copy_request("drop/a", "drop/./a")).unwrap();
        assert_eq!(agent.read_from_disk("drop/a").unwrap(), "text");
    }
}

#[test]
fn a_temporary_file_keeps_its_name_only_if_asked() {
    for (mut agent, keep) in create_both_agents().into_iter().zip([true, false]) {
        let request = OsRequest::OpenTemporary {
            directory: Some("drop".into()),
            prefix: "t".into(),
            suffix: ".x".into(),
            keep,
        };
        let file = extract_handle(agent.send_request(request).unwrap());
        agent.send_request(OsRequest::Write { handle: file, bytes: "x".into() }).unwrap();
        assert_eq!(agent.get_path("drop").read_dir().unwrap().count(), usize::from(keep));
    }
}

#[test]
fn the_directory_and_environment_are_per_agent_and_can_be_replayed() {
    let before = ProcessEnvironment::from_current_process();
    for mut agent in create_both_agents() {
        let mut restarted =
            Session::new(agent.session.process_environment().clone(), Streams::default());
        let set = OsRequest::SetVariable { name: "COLOUR".into(), value: Some("red".into()) };
        for request in [OsRequest::ChangeDirectory { path: "data/../data".into() }, set] {
            restarted.replay_request(&request, &agent.send_request(request.clone()).unwrap());
        }
        assert_eq!(agent.read_file("file").unwrap(), "data/file");
        assert_eq!(restarted.process_environment(), agent.session.process_environment());
        assert_eq!(restarted.process_environment().environment["COLOUR"], "red");
        let huge = OsRequest::SetVariable { name: "HUGE".into(), value: Some("x".repeat(3 << 20)) };
        assert_eq!(classify_result(agent.send_request(huge)), "LIMIT");
    }
    assert_eq!(ProcessEnvironment::from_current_process(), before);
}

#[test]
fn a_handle_from_elsewhere_is_left_behind_and_never_aliased() {
    let [mut source, mut destination] = create_both_agents();
    let (old, new) = (
        source.open_file("data/file", OpenOptions::READ).unwrap(),
        destination.open_file("data/file", OpenOptions::READ).unwrap(),
    );
    assert_eq!(classify_result(destination.read_to_end(old)), "LEFT_BEHIND");
    assert_eq!(classify_result(destination.read_to_end(new)), "ok");
    source.session.release_resources();
    assert_eq!(classify_result(source.read_to_end(old)), "LEFT_BEHIND");
    assert_eq!(classify_result(source.read_to_end(Handle::STDIN)), "ok");
}

#[test]
fn a_pipe_reports_when_it_would_block() {
    for mut agent in create_both_agents() {
        let Ok(OsReply::Pipe { read, write }) = agent.send_request(OsRequest::Pipe) else {
            panic!()
        };
        assert_eq!(
            agent.send_request(OsRequest::Read { handle: read, limit: 9, wait: false }),
            Ok(OsReply::NotReady)
        );
        let Ok(OsReply::Number(count)) =
            agent.send_request(OsRequest::WriteSome { handle: write, bytes: vec![b'x'; 4 << 20] })
        else {
            panic!()
        };
        assert!(0 < count && count < 4 << 20);
        agent.send_request(OsRequest::Close { handle: write }).unwrap();
        assert_eq!(agent.read_to_end(read).unwrap().len() as u64, count);
    }
}

#[test]
fn zone_names_reach_only_zone_rules() {
    let mut agent = Agent::new_visitor(&[], &[]);
    std::fs::write(agent.get_path("secret/zone"), "TZif").unwrap();
    let outside = agent.get_path("secret/zone").display().to_string();
    let mut zone = |name: &str| {
        classify_result(agent.send_request(OsRequest::TimeZone { name: Some(name.into()) }))
    };
    assert_eq!(zone("Europe/Paris"), "ok");
    for name in ["zone.tab", "Europe", &outside, &format!("../../..{outside}")] {
        assert_eq!(zone(name), "ENOENT", "{name}");
    }
}
