//! `socket`.

use wayfare_engine::os::{Endpoint, OsRequest};

use crate::channel::{Channel, Device};
use crate::exception::{Exception, Result, bail};
use crate::io::replay::{ReplayContext, reply};
use crate::value::Value;

const ERROR_CONTEXT: &str = "couldn't open socket";
/// The names that scripts use in place of a port's number.
const SERVICES: [(&str, u16); 14] = [
    ("echo", 7),
    ("daytime", 13),
    ("ftp", 21),
    ("ssh", 22),
    ("telnet", 23),
    ("smtp", 25),
    ("domain", 53),
    ("http", 80),
    ("www", 80),
    ("pop3", 110),
    ("nntp", 119),
    ("imap", 143),
    ("ldap", 389),
    ("https", 443),
];

pub(super) fn run_socket(replay: &mut ReplayContext, mut words: &[Value]) -> Result<Value> {
    let (mut is_async, mut accept, mut local_host, mut local_port) = (false, None, None, None);
    while let [word, rest @ ..] = words
        && word.text().starts_with('-')
    {
        words = rest;
        let option =
            word.match_exact_keyword("option", &["-async", "-myaddr", "-myport", "-server"])?;
        is_async |= option == "-async";
        if is_async && (accept.is_some() || option == "-server") {
            bail!("cannot set -async option for server sockets");
        }
        let mut value = || {
            words
                .split_off_first()
                .ok_or_else(|| Exception::error(format!("no argument given for {option} option")))
        };
        match option {
            "-myaddr" => local_host = Some(value()?.to_string()),
            "-myport" => local_port = Some(parse_port(value()?)?),
            "-server" => accept = Some(value()?),
            _ => {}
        }
    }
    let channel = match (accept, words) {
        (Some(_), _) if local_port.is_some() => bail!("option -myport is not valid for servers"),
        (Some(accept), [number]) => {
            let on = Endpoint { host: local_host.unwrap_or_default(), port: parse_port(number)? };
            let handle =
                reply!(Handle, replay.require_os(OsRequest::Listen { on }, ERROR_CONTEXT)?);
            Channel::new(
                Device::Listener { handle, accept: replay.interp.create_callback(accept.clone()) },
                false,
                false,
            )
        }
        (None, [host, number]) => {
            let is_bound = local_host.is_some() || local_port.is_some();
            let from = is_bound.then(|| Endpoint {
                host: local_host.unwrap_or_default(),
                port: local_port.unwrap_or(0),
            });
            let to = Endpoint { host: host.to_string(), port: parse_port(number)? };
            Channel::from_socket(reply!(
                Handle,
                replay
                    .require_os(OsRequest::Connect { to, from, wait: !is_async }, ERROR_CONTEXT)?
            ))
        }
        _ => {
            return Err(Exception::wrong_args(
                "wrong # args: should be \"socket ?-myaddr addr? ?-myport myport? ?-async? host port\" or \"socket -server command ?-myaddr addr? port\"",
            ));
        }
    };
    Ok(replay.interp.add_channel(channel))
}

fn parse_port(word: &Value) -> Result<u16> {
    if let Some((_, number)) = SERVICES.iter().find(|(name, _)| word == name) {
        return Ok(*number);
    }
    match word.as_i32()? {
        ..0 => bail!("{ERROR_CONTEXT}: port number is negative"),
        number => number
            .try_into()
            .map_err(|_| Exception::error(format!("{ERROR_CONTEXT}: port number too high"))),
    }
}
