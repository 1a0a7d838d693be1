//! The REPL of `wayfare run`. Input is evaluated in an agent, so the session can jump.

use std::process::ExitCode;
use std::sync::mpsc;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use wayfare_control::{Client, ControlError, Log, request, text};
use wayfare_host::AgentId;
use wayfare_tcl::Value;

use crate::commands::run;
use crate::commands::run::{RunArgs, attachments};
use crate::connection::{HostEndpoint, listen_for_interrupt};
use crate::error::{Error, Result};
use crate::{Context, output};

const RELAY_SCRIPT: &str = include_str!("repl.tcl");

/// The line editor's session. It runs on its own thread, so that output is printed while it waits
/// for input.
struct Prompt {
    /// The message codes for a command to evaluate and for a completion request.
    codes: [i64; 2],
    requests: UnboundedSender<(i64, String)>,
    responses: mpsc::Receiver<String>,
    host: String,
}

impl Prompt {
    /// Receives the next response. Stores its first field, the agent's host, and returns the other
    /// fields.
    fn receive_response(&mut self) -> Option<Vec<String>> {
        let response = self.responses.recv().ok()?;
        let mut fields = response.split('\t').map(text::escape_line);
        self.host = fields.next()?;
        Some(fields.collect())
    }

    fn send_request(&mut self, code: i64, text: String) -> Option<Vec<String>> {
        self.requests.send((code, text)).ok()?;
        self.receive_response()
    }
}

impl wayfare_repl::Session for Prompt {
    fn format_prompt(&self) -> String {
        format!("{}% ", self.host)
    }

    fn evaluate_command(&mut self, command: &str) -> bool {
        self.send_request(self.codes[0], command.to_owned()).is_some()
    }

    fn complete_word(&mut self, before: &str, word: &str) -> Vec<String> {
        self.send_request(self.codes[1], Value::list([before, word]).to_string())
            .unwrap_or_default()
    }
}

pub async fn run_repl(context: &Context, options: RunArgs) -> Result<ExitCode> {
    let secret = (getrandom::u64().map_err(std::io::Error::other)? >> 2).cast_signed();
    let codes = [secret, secret + 1];
    let words = codes.map(|code| code.to_string()).into();
    let launch =
        run::build_launch(RunArgs { script: Some(RELAY_SCRIPT.into()), words, ..options })?;
    let (endpoint, mut client) = run::connect_with_streams(context, 0).await?;
    attachments::import_attachments(&endpoint, &launch).await?;
    let id: AgentId = client
        .send_request(request::LaunchAgent { launch: Box::new(launch) })
        .await?
        .parse()
        .map_err(|_| ControlError::InvalidResponse)?;

    let ((requests, mut request_receiver), (response, responses)) =
        (unbounded_channel(), mpsc::channel());
    let editor = std::thread::spawn(move || {
        let mut prompt = Prompt { codes, requests, responses, host: String::new() };
        prompt.receive_response().map_or(Ok(()), |_| wayfare_repl::run_repl(prompt))
    });
    let forward_requests = async {
        while let Some((code, text)) = request_receiver.recv().await {
            let mut client =
                endpoint.connect().await?.ok_or_else(|| Error::HostGone(id.to_string()))?;
            client.send_request(request::SendMessage { id: id.clone(), code, text }).await?;
        }
        Ok(ExitCode::SUCCESS)
    };
    let interrupted = listen_for_interrupt()?;
    let status = tokio::select! {
        biased;
        status = forward_output(&endpoint, &mut client, &id, response) => status,
        status = forward_requests => status,
        status = interrupted => Ok(status.into()),
    };
    run::kill_agent(&endpoint, &id).await?;
    endpoint.close().await;
    if editor.is_finished()
        && let Ok(Err(error)) = editor.join()
    {
        return Err(std::io::Error::other(error).into());
    }
    status
}

/// Sends the output lines of the relay agent `id` to the editor, and prints other agents' output,
/// until the relay ends.
async fn forward_output(
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
    response: mpsc::Sender<String>,
) -> Result<ExitCode> {
    let (mut output, mut after, mut line) = (output::AgentOutput::new(false), 0, Vec::new());
    loop {
        let next = request::ReadLog { id: id.clone(), after, wait: true };
        let Log { chunks, ended } = endpoint.request_with_retry(client, id, next).await?;
        if let (Some(agent), true) = (ended, chunks.is_empty()) {
            return Ok(output::report_exit(false, &agent)?);
        }
        for chunk in chunks {
            after = chunk.position;
            if chunk.agent != id.to_string() {
                output.write_chunk(&chunk)?;
                continue;
            }
            line.extend(chunk.bytes);
            if line.pop_if(|last| *last == b'\n').is_some() {
                response
                    .send(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned())
                    .ok();
            }
        }
    }
}
