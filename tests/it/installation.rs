//! The package and the service, installed into a temporary root directory.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use wayfare_test_support::{
    CommandOutput, Host, assert_mentions, get_source_path, start_network, wait_for_output,
};

const BUILT_BINARY: &str = env!("CARGO_BIN_EXE_wayfare");
const DPKG: &str =
    r#"dpkg --root "$ROOT" --log dpkg.log --force-depends --force-script-chrootless"#;

/// Runs `script` under fakeroot in the working directory of `host`, with `$ROOT` as the
/// installation root.
fn run_shell(host: &Host, script: &str) -> CommandOutput {
    let mut command = Command::new("fakeroot");
    command.args(["sh", "-ec", &format!("PATH=$PATH:/usr/sbin:/sbin\n{script}")]);
    command
        .current_dir(host.resolve_path(""))
        .env("ROOT", host.resolve_path("root"))
        .env_remove("WAYFARE_HOME");
    let piped = std::process::Stdio::piped;
    wait_for_output(command.stdout(piped()).stderr(piped()).spawn().unwrap())
}

#[track_caller]
fn assert_shell_success(host: &Host, script: &str) -> String {
    let result = run_shell(host, script);
    assert_eq!(result.status, Some(0), "{result:?}");
    result.stdout
}

fn build_package(host: &Host) {
    let package = get_source_path("scripts/package");
    assert_shell_success(
        host,
        &format!(
            r#"DPKG_DEB_COMPRESSOR_TYPE=none '{package}' --binary '{BUILT_BINARY}' --out out
               (cd out && sha256sum --check SHA256SUMS)
               mkdir -p "$ROOT/var/lib/dpkg""#
        ),
    );
}

#[test]
fn the_line_of_cloud_init_in_the_manual_enrols_a_machine() {
    let ([hub], machine) = (start_network(["ann"]), Host::new_uninitialized());
    build_package(&machine);
    fs::set_permissions(machine.resolve_path(""), fs::Permissions::from_mode(0o755)).unwrap();
    let manual = fs::read_to_string(get_source_path("docs/installing.md")).unwrap();
    let line = manual.lines().find_map(|line| line.strip_prefix("runcmd: ['")?.strip_suffix("']"));
    let line =
        line.unwrap().replace("TOKEN", &hub.assert_success(&["invite"])).replace("/run/", "./");
    let shell_stubs = format!(
        r#"curl() {{ cp out/*.deb "$2"; }}
           dpkg() {{ command {DPKG} "$@" >&2; }}
           hostname() {{ echo web7; }}
           systemctl() {{ echo "$@"; }}
           wayfare() {{
               case $1 in
                   service) "$ROOT/usr/bin/wayfare" "$@" --root "$ROOT" ;;
                   *) env -u LD_PRELOAD "$ROOT/usr/bin/wayfare" --home "$ROOT/var/lib/wayfare" "$@" ;;
               esac
           }}"#
    );
    assert_eq!(
        assert_shell_success(&machine, &format!("{shell_stubs}\n{line}")),
        "start wayfare\n"
    );
    assert!(hub.run_json(&["hosts"]).iter().any(|member| member["name"] == "web7"));
}

#[test]
fn the_package_installs_runs_its_demo_sets_up_a_service_and_uninstalls() {
    let host = Host::new_uninitialized();
    build_package(&host);
    assert_shell_success(&host, &format!("{DPKG} --install out/wayfare_*.deb"));
    assert_mentions(
        &assert_shell_success(&host, "dpkg-deb --field out/*.deb Depends"),
        &["libc6 (>= 2."],
    );
    for file in [
        "man/man1/wayfare-run.1.gz",
        "bash-completion/completions/wayfare",
        "doc/wayfare/examples/upgrade.tcl",
    ] {
        assert!(host.resolve_path("root/usr/share").join(file).metadata().unwrap().len() > 0);
    }
    let demo =
        Command::new(host.resolve_path("root/usr/bin/wayfare")).arg("demo").output().unwrap();
    assert!(demo.status.success(), "{demo:?}");
    assert_mentions(&String::from_utf8_lossy(&demo.stdout), &["alpha", "beta", "gamma"]);

    let install = r#""$ROOT/usr/bin/wayfare" service --install --root "$ROOT""#;
    let is_enabled = r#"systemctl --root "$ROOT" is-enabled wayfare"#;
    let output = assert_shell_success(
        &host,
        &format!(
            r#"{install}; {install}; {is_enabled}
               stat -c 'home %a %u' "$ROOT/var/lib/wayfare"
               sed -n 's/^wayfare:x:\([0-9]*\):.*/home 700 \1/p' "$ROOT/etc/passwd"
               grep ExecStart "$ROOT/etc/systemd/system/wayfare.service""#
        ),
    );
    let [enabled, home, account, start] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert_eq!((enabled, home), ("enabled", account));
    assert_eq!(start, "ExecStart=/usr/bin/wayfare --home /var/lib/wayfare serve");

    assert_shell_success(&host, &format!("{DPKG} --remove wayfare"));
    assert_eq!(run_shell(&host, is_enabled).stdout, "disabled\n");
    assert!(host.resolve_path("root/var/lib/wayfare").exists());
}

#[test]
fn systemd_accepts_the_unit_without_warnings() {
    let host = Host::new_uninitialized();
    for (options, is_sandboxed) in [(&[][..], true), (&["--allow-sudo"], false)] {
        let unit = host.assert_success(&[&["service"], options].concat());
        assert_eq!(unit.contains("NoNewPrivileges=yes"), is_sandboxed);
        let file = host.write_file("wayfare.service", unit);
        let verify_output =
            Command::new("systemd-analyze").args(["verify", &file]).output().unwrap();
        assert!(
            verify_output.status.success() && verify_output.stderr.is_empty(),
            "{verify_output:?}"
        );
    }
}

#[test]
fn what_could_not_work_is_not_installed() {
    let host = Host::new_uninitialized();
    assert_eq!(host.run_cli(&["--home", "/srv/100% mine", "service"]).status, Some(2));
    fs::create_dir(host.resolve_path("root")).unwrap();
    let error_output = host.assert_failure(&["service", "--install", "--root", "root"]);
    assert_mentions(&error_output, &["could not run /usr/bin/wayfare"]);
    assert_eq!(host.resolve_path("root").read_dir().unwrap().count(), 0);
    let result = run_shell(
        &host,
        &format!("'{}' --binary /usr/bin/true", get_source_path("scripts/package")),
    );
    assert_mentions(&result.stderr, &["is not wayfare"]);
}

/// For a non-root user, the home's owner is that user, so this only checks that the account is not
/// switched.
#[test]
fn what_root_writes_in_a_home_belongs_to_the_homes_owner() {
    let host = Host::new_uninitialized();
    fs::create_dir(&host.home).unwrap();
    fs::set_permissions(host.resolve_path(""), fs::Permissions::from_mode(0o755)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&host.home, Some(54_321), Some(54_321)).unwrap();
    }
    host.assert_success(&["init", "--name", "alpha"]);
    host.assert_success(&["allow", "ann", "read", "/var/log"]);
    host.assert_success(&["hosts"]);
    let owner = |metadata: fs::Metadata| (metadata.uid(), metadata.gid());
    for name in ["host.key", "policy.toml", "store.db"] {
        let metadata = host.home.join(name).metadata().unwrap();
        assert_eq!(owner(metadata), owner(host.home.metadata().unwrap()), "{name}");
    }
}
