//! `wayfare init`: creates a host's home directory.

mod transports;

use serde_json::json;
use wayfare_host::{Advertise, Config, Listen, Name};

use self::transports::TransportArgs;
use crate::commands::shared_args::parse_member_name;
use crate::error::Result;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct InitArgs {
    /// The host's name in its network
    #[arg(long, value_name = "HOST", value_parser = parse_member_name)]
    pub name: Name,
    /// Whose host it is [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = parse_member_name)]
    pub owner: Option<Name>,
    /// Where to accept links, or `none` to only dial out. Port 0 picks a free port and keeps it
    /// [default: 127.0.0.1:0, or none with --cluster]
    #[arg(long, value_name = "IP:PORT|none")]
    pub listen: Option<Listen>,
    /// The address that others should dial, if it is not the one listened on
    #[arg(long, value_name = "NAME:PORT")]
    pub advertise: Option<Advertise>,
    #[command(flatten)]
    pub transports: TransportArgs,
}

pub async fn init_home(context: &Context, args: InitArgs) -> Result<()> {
    let InitArgs { name, owner, listen, advertise, transports } = args;
    let (websocket, cluster) = transports.build_settings().await?;
    let default_listen =
        if cluster.is_some() && websocket.url.is_none() { Listen::None } else { Listen::default() };
    let config = Config {
        owner: owner.unwrap_or_else(|| name.clone()),
        name,
        listen: listen.unwrap_or(default_listen),
        advertise,
        administrators: Vec::new(),
        kqml: None,
        console: None,
        console_url: None,
        websocket,
        cluster,
        email: None,
    };
    let home = context.locate_home()?;
    home.init(&config)?;
    if context.json {
        let directory = home.directory().to_string_lossy();
        return Ok(output::write_line(
            json!({"name": config.name, "owner": config.owner, "home": directory}),
        )?);
    }
    let (name, directory) = (config.name, home.directory().display());
    output::write_diagnostic(format_args!(
        "made the host {name} in {directory}; `wayfare serve` starts it"
    ));
    Ok(())
}
