//! File access checks: each denied operation of a visitor is paired with a permitted one.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use wayfare_engine::os::{Attributes, OpenOptions, OsReply, OsRequest};
use wayfare_os::{Grant, Permission, ResolvedGrant};

use crate::support::{
    Agent, build_copy_request, build_missing_permission_error, build_mkdir_request,
    build_remove_request, build_rename_request, classify_result,
};

fn create_visitor() -> Agent {
    Agent::new_visitor(&["data", "drop"], &["drop"])
}

fn build_link_request(path: &str, target: &str, symbolic: bool) -> OsRequest {
    OsRequest::MakeLink { path: path.into(), target: target.into(), symbolic }
}

#[test]
fn reading_and_writing_are_granted_apart() {
    let mut agent = Agent::new_visitor(&["data"], &["drop"]);
    assert_eq!(
        agent.write_file("data/file", ""),
        build_missing_permission_error(Permission::Write(agent.get_path("data/file")))
    );
    assert_eq!(
        classify_result(
            agent.open_file("data/file", OpenOptions { truncate: true, ..OpenOptions::READ })
        ),
        "needs"
    );
    assert_eq!(agent.read_file("data/file").unwrap(), "data/file");
    agent.write_file("drop/a", "text").unwrap();
    assert_eq!(
        agent.read_file("drop/a"),
        build_missing_permission_error(Permission::Read(agent.get_path("drop/a")))
    );
}

#[test]
fn dots_tildes_and_similar_names_stay_inside() {
    let mut agent = create_visitor();
    for path in [
        "data/../secret/file",
        "data2/file",
        "~/file",
        "secret/../data/file",
        "data/./../data2/file",
    ] {
        assert_eq!(classify_result(agent.read_file(path)), "needs", "{path}");
    }
    assert_eq!(agent.read_file("drop/../data/./file").unwrap(), "data/file");
}

#[test]
fn links_are_followed_only_within_grants() {
    let mut agent = create_visitor();
    agent.create_symlink("data/out", "../secret/file");
    agent.create_symlink("data/folder", agent.get_path("secret"));
    agent.create_symlink("drop/dangling", agent.get_path("secret/new"));
    assert_eq!(
        agent.read_file("data/out"),
        build_missing_permission_error(Permission::Read(agent.get_path("secret/file")))
    );
    assert_eq!(
        agent.read_file("data/folder/file"),
        build_missing_permission_error(Permission::Read(agent.get_path("secret/file")))
    );
    assert_eq!(classify_result(agent.write_file("drop/dangling", "")), "needs");
    assert_eq!(agent.read_from_disk("secret/new"), None);

    agent.create_symlink("drop/relative", "../data/file");
    agent.create_symlink("drop/absolute", agent.get_path("data"));
    assert_eq!(agent.read_file("drop/relative").unwrap(), "data/file");
    assert_eq!(agent.read_file("drop/absolute/file").unwrap(), "data/file");
}

#[test]
fn a_directory_swapped_for_a_link_never_leads_outside() {
    let mut agent = create_visitor();
    agent.send_request(build_copy_request("data", "drop/a")).unwrap();
    agent.create_symlink("drop/b", agent.get_path("secret"));
    let [a, b, spare] = ["drop/a", "drop/b", "drop/spare"].map(|path| agent.get_path(path));
    let done = AtomicBool::new(false);
    let texts = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for (from, to) in [(&a, &spare), (&b, &a), (&spare, &b)] {
                    std::fs::rename(from, to).unwrap();
                }
            }
        });
        let attempt = || {
            let text = agent.read_file("drop/a/file");
            agent.session.release_resources();
            text
        };
        let texts: Vec<_> = std::iter::repeat_with(attempt).flatten().take(500).collect();
        done.store(true, Ordering::Relaxed);
        texts
    });
    assert!(texts.iter().all(|text| text == "data/file"));
}

#[test]
fn a_grant_follows_the_owners_links_but_not_a_visitors() {
    let mut agent = Agent::new_visitor(&[], &["drop"]);
    agent.create_symlink("current", "data");
    agent.send_request(build_link_request("drop/reports", "../secret", true)).unwrap();
    for path in ["current", "drop/reports"] {
        let granted =
            ResolvedGrant::new(Grant::Read(agent.get_path(path)), &[agent.get_path("drop")]);
        agent.lists.as_mut().unwrap().add(granted);
    }
    assert_eq!(agent.read_file("current/file").unwrap(), "data/file");
    assert_eq!(classify_result(agent.read_file("drop/reports/file")), "needs");
}

#[test]
fn a_granted_path_cannot_be_replaced_by_a_link() {
    let mut agent = Agent::new_visitor(&["data", "drop"], &["drop", "data2/file"]);
    agent.send_request(build_link_request("drop/link", "../secret", true)).unwrap();
    agent.send_request(build_remove_request("data2/file")).unwrap();
    for request in [
        build_link_request("data2/file", "../secret", true),
        build_copy_request("drop/link", "data2/file"),
        build_rename_request("drop/link", "data2/file"),
    ] {
        assert_eq!(
            agent.send_request(request),
            build_missing_permission_error(Permission::Write(agent.get_path("data2")))
        );
    }
    agent.send_request(build_copy_request("data/file", "data2/file")).unwrap();
    assert_eq!(agent.read_from_disk("data2/file").unwrap(), "data/file");
}

#[test]
fn both_ends_of_a_rename_a_copy_and_a_hard_link_are_checked() {
    let mut agent = create_visitor();
    agent.write_file("drop/a", "text").unwrap();
    agent.add_grant(Grant::Write(agent.get_path("data2")));
    for request in [
        build_copy_request("secret/file", "drop/b"),
        build_copy_request("drop/a", "secret/b"),
        build_rename_request("data/file", "drop/b"),
        build_rename_request("drop/a", "data/b"),
        build_rename_request("data2/file", "drop/b"),
        build_link_request("drop/b", "secret/file", false),
        build_link_request("drop/b", "data/file", false),
        build_remove_request("data/file"),
    ] {
        assert_eq!(classify_result(agent.send_request(request.clone())), "needs", "{request:?}");
    }
    for request in [
        build_copy_request("data/file", "drop/b"),
        build_rename_request("drop/b", "data2/b"),
        build_rename_request("data2/b", "data2/c"),
        build_link_request("drop/c", "drop/a", false),
    ] {
        assert_eq!(classify_result(agent.send_request(request.clone())), "ok", "{request:?}");
    }
}

#[test]
fn fifos_and_devices_are_refused_at_once() {
    let mut agent = create_visitor();
    nix::unistd::mkfifo(&agent.get_path("drop/fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    agent.add_grant(Grant::Read("/dev/zero".into()));
    assert_eq!(classify_result(agent.read_file("drop/fifo")), "barred");
    assert_eq!(classify_result(agent.write_file("drop/fifo", "")), "barred");
    assert_eq!(
        classify_result(agent.send_request(build_copy_request("drop/fifo", "drop/b"))),
        "barred"
    );
    assert_eq!(classify_result(agent.open_file("/dev/zero", OpenOptions::READ)), "barred");
    assert_eq!(classify_result(agent.write_file("/dev/null", "text")), "ok");
    assert_eq!(classify_result(Agent::new_own().open_file("/dev/zero", OpenOptions::READ)), "ok");
}

#[test]
fn no_answer_depends_on_what_is_outside_the_grants() {
    let mut agent = create_visitor();
    let requests = |path: &str| {
        let path = || path.to_owned();
        [
            OsRequest::Stat { path: path(), follow: false },
            OsRequest::Access { path: path(), permission: None },
            OsRequest::List { path: path() },
            OsRequest::ReadLink { path: path() },
            OsRequest::RealPath { path: path() },
            OsRequest::Owners { path: path() },
            OsRequest::ChangeDirectory { path: path() },
            OsRequest::Open { path: path(), options: OpenOptions::READ },
            build_mkdir_request(&path()),
        ]
    };
    let outside = ["secret", "secret/file", "secret/file/x", "secret/../data", ".", "data/.."];
    let answers = |agent: &mut Agent| {
        outside.map(|path| requests(path).map(|request| agent.send_request(request)))
    };
    let present = answers(&mut agent);
    std::fs::remove_dir_all(agent.get_path("secret")).unwrap();
    assert_eq!(answers(&mut agent), present);
    assert!(present.into_iter().flatten().all(|answer| classify_result(answer) == "needs"));
    assert_eq!(
        classify_result(
            agent.send_request(OsRequest::Access { path: "data/file".into(), permission: None })
        ),
        "ok"
    );
    assert_eq!(
        classify_result(
            agent.send_request(OsRequest::Access { path: "data/none".into(), permission: None })
        ),
        "ENOENT"
    );
}

#[test]
fn a_visitor_learns_nothing_of_the_hosts_user() {
    let query_user_info = |mut agent: Agent| {
        let Ok(OsReply::Platform(platform)) = agent.send_request(OsRequest::Platform) else {
            panic!()
        };
        let directory = agent.send_request(OsRequest::UserDirectory { user: Some("root".into()) });
        (platform.user.is_empty(), platform.executable.is_empty(), classify_result(directory))
    };
    assert_eq!(query_user_info(create_visitor()), (true, true, "barred".into()));
    assert_eq!(query_user_info(Agent::new_own()), (false, false, "ok".into()));
}

#[test]
fn the_home_is_out_of_reach_under_a_broad_grant() {
    let mut agent = Agent::new_visitor(&["."], &["."]);
    agent.create_symlink("drop/home", "../state/home");
    for path in ["state/home/key", "state/home/none", "drop/home/key", "state/home/../home/key"] {
        assert_eq!(classify_result(agent.read_file(path)), "barred", "{path}");
        assert_eq!(classify_result(agent.write_file(path, "")), "barred", "{path}");
    }
    let list = OsRequest::List { path: "state/home".into() };
    for request in [
        list,
        build_rename_request("state", "drop/a"),
        build_copy_request("state", "drop/b"),
        build_remove_request("state"),
        build_link_request("drop/c", "state/home/key", false),
    ] {
        assert_eq!(classify_result(agent.send_request(request.clone())), "barred", "{request:?}");
    }
    assert_eq!(agent.read_from_disk("state/home/key").unwrap(), "state/home/key");
    assert_eq!(agent.read_from_disk("drop/b/home/key"), None);
    assert_eq!(agent.read_file("state/file").unwrap(), "state/file");
    agent.write_file("state/new", "").unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn the_hosts_memory_is_out_of_reach_through_proc() {
    let mut agent = Agent::new_visitor(&["/proc"], &[]);
    for path in ["/proc/self/mem", "/proc/self/environ", "/proc/thread-self/mem"] {
        assert_eq!(classify_result(agent.open_file(path, OpenOptions::READ)), "barred", "{path}");
    }
    let key = std::fs::File::open(agent.get_path("state/home/key")).unwrap();
    assert_eq!(
        classify_result(
            agent.read_file(&format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&key)))
        ),
        "needs"
    );
    assert!(agent.read_file("/proc/self/status").unwrap().starts_with("Name:"));
}

#[test]
fn a_visitor_cannot_make_a_set_user_id_program() {
    for (mut agent, expected) in [(create_visitor(), 0o700), (Agent::new_own(), 0o4700)] {
        agent
            .open_file("drop/a", OpenOptions { permissions: 0o4700, ..OpenOptions::WRITE })
            .unwrap();
        agent.write_file("drop/b", "").unwrap();
        let attributes = Attributes { permissions: Some(0o4700), ..Attributes::default() };
        agent.send_request(OsRequest::SetAttributes { path: "drop/b".into(), attributes }).unwrap();
        for path in ["drop/a", "drop/b"] {
            assert_eq!(
                agent.get_path(path).metadata().unwrap().permissions().mode() & 0o7777,
                expected
            );
        }
    }
}

#[test]
fn a_granted_directory_can_be_created_but_not_its_ancestors() {
    let mut agent = Agent::new_visitor(&[], &["data/new", "data2/above/new"]);
    agent.send_request(build_mkdir_request("data/new/a/b")).unwrap();
    assert!(agent.get_path("data/new/a/b").is_dir());
    assert_ne!(classify_result(agent.send_request(build_mkdir_request("data2/above/new"))), "ok");
    assert!(!agent.get_path("data2/above").exists());
}

#[test]
fn open_handles_are_capped() {
    let mut agent = create_visitor();
    let handles: Vec<_> =
        (0..1000).map_while(|_| agent.open_file("data/file", OpenOptions::READ).ok()).collect();
    assert_eq!(handles.len() + 3, 256);
    assert_eq!(classify_result(agent.open_file("drop/new", OpenOptions::WRITE)), "LIMIT");
    assert_eq!(agent.read_from_disk("drop/new"), None);
    assert_eq!(classify_result(create_visitor().read_file("data/file")), "ok");
    agent.send_request(OsRequest::Close { handle: handles[0] }).unwrap();
    assert_eq!(classify_result(agent.read_file("data/file")), "ok");
}
