//! `wayfare serve`: runs the host.

use std::io;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use wayfare_control::text;
use wayfare_host::{Service, StoreMigration};

use crate::commands::upgrade;
use crate::connection::listen_for_interrupt;
use crate::error::Result;
use crate::{Context, create_engines, output, services};

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Stop when standard input ends, and so with the process that started this one
    #[arg(long)]
    until_input_ends: bool,
    /// Serve as the new binary of an upgrade, supervised by the old one
    #[arg(long, hide = true)]
    on_trial: bool,
}

pub async fn serve_host(context: &Context, args: ServeArgs) -> Result<()> {
    let ServeArgs { until_input_ends, on_trial } = args;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        // The host logs a transport failure once. The NATS client would log it at every attempt.
        .with(Targets::new().with_default(Level::INFO).with_target("async_nats", LevelFilter::OFF))
        .init();
    // A panic message may quote an agent's text, so it is escaped to prevent forged log lines.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{}", text::escape_line(&panic.to_string()))
    }));
    // Every link, command and open file takes a descriptor, and the usual soft limit is 1,024.
    let max_descriptors = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max_descriptors, maximum: max_descriptors }).ok();

    // With a handler for SIGXFSZ, exceeding the file size limit is an ordinary write error.
    let _file_too_big = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let interrupted = listen_for_interrupt()?;
    let input_ended =
        async { tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await };
    let mut stopped = std::pin::pin!(async {
        tokio::select! {
            _ = interrupted => {}
            _ = input_ended, if until_input_ends => {}
        }
    });
    // Read the binary's path now: the kernel does not report it once the file is replaced.
    let (home, binary) = (context.locate_home()?, std::env::current_exe()?);
    if !on_trial && upgrade::supervise_upgrade(&home, &binary, &mut stopped).await?.is_break() {
        return Ok(());
    }
    let migration = if on_trial { StoreMigration::Defer } else { StoreMigration::Apply };
    let service =
        Service::serve_with_migration(&home, create_engines(), services::BUILT_IN, migration)
            .await?;
    let console = match wayfare_console::start_console(&home, &service) {
        Ok(address) => address,
        Err(error) => {
            service.stop().await;
            return Err(error.into());
        }
    };
    if let Some(console) = console {
        tracing::info!("the console is at {console}: `wayfare console` prints a login");
    }
    let (name, address) = service.get_name_and_address();
    let json_line = json!({"ready": true, "name": name, "address": address});
    let listen_text =
        address.map_or("dials out only".to_owned(), |address| format!("listens at {address}"));
    // After a restart, the reader of the first ready line may have closed the pipe.
    output::write_json_or_text(
        context.json,
        &json_line,
        format_args!("ready: {name} {listen_text}"),
    )
    .ok();

    let should_restart = tokio::select! {
        () = stopped => false,
        () = service.wait_for_restart_request() => true,
    };
    service.stop().await;
    if should_restart { Err(upgrade::exec_binary(&binary, &home)) } else { Ok(()) }
}
