//! `mcp`: the operations as tools.

mod approval;
mod http;
mod tools;

use std::net::SocketAddr;

use clap::error::ErrorKind;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tools::{TOOLS, Tool};

use crate::access::profile;
use crate::call::Caller;
use crate::command::{Command, Line, Profile};
use crate::error::{Code, Result, usage};
use crate::flags::Flags;
use crate::manual;

const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A call has as much as it would on the main thread.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Serve HTTP at this loopback address, to callers that have the token in $CORACLE_AGENT_MCP_TOKEN [default: standard input and output]
    #[arg(long, value_name = "ADDRESS:PORT")]
    http: Option<SocketAddr>,
}

#[derive(Clone)]
struct Server {
    flags: Flags,
    questions: approval::Questions,
}

impl Options {
    pub(crate) fn serve(&self, flags: &Flags) -> Result<()> {
        if flags.dry_run.is_some() || flags.strict {
            return Err(usage("--dry-run and --strict go with a write verb"));
        }
        profile::resolve(flags)?;
        let broken = |why: &dyn std::fmt::Display| Code::LocalFailure.says(format_args!("the MCP server: {why}"));
        let server = Server { flags: flags.clone(), questions: approval::Questions::default() };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|why| broken(&why))?;
        // Dropping it waits for the calls that are under way, so that none is cut off between two writes.
        runtime.block_on(async {
            if let Some(address) = self.http {
                return http::serve(server, address).await;
            }
            let (input, output) = rmcp::transport::stdio();
            let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
            server
                .serve(transport)
                .await
                .map_err(|why| broken(&why))?
                .waiting()
                .await
                .map(drop)
                .map_err(|why| broken(&why))
        })
    }
}

impl Server {
    /// The profile is read for each request, so that a grant which is taken away is gone at once.
    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        let grants = profile::resolve(&self.flags).map(|(access, _)| access.grants).unwrap_or_default();
        TOOLS.iter().filter(move |tool| tool.is_granted(&grants))
    }

    /// The command, or else the text that answers the call at once and its exit status.
    fn read(&self, tool: &Tool, request: &CallToolRequestParams) -> Result<Line, (String, u8)> {
        let refuse = |error| crate::failure(self.flags.clone(), Caller::Tool { input: None }, &error);
        let words = tool.words(request.arguments.clone().unwrap_or_default()).map_err(refuse)?;
        let Line { command, flags } = Line::read(&words).map_err(|mistake| match mistake.kind() {
            ErrorKind::DisplayHelp => (mistake.to_string(), 0),
            _ => refuse(crate::misuse(&mistake, &words)),
        })?;
        let is_planning = command.as_ref().is_some_and(|it| {
            it.proposes() && !matches!(it, Command::Profile(Profile::Add(_)))
                || matches!(
                    it,
                    Command::Diff(_)
                        | Command::Plans
                        | Command::Preview { .. }
                        | Command::Journal { .. }
                        | Command::Discard { .. }
                )
        });
        if tool.name == "plan" && !is_planning || !flags.scope().is_empty() {
            return Err(refuse(usage(
                "plan takes a write verb, diff, plans, preview, journal or discard, and no flag that chooses the cluster or the grants",
            )));
        }
        Ok(Line { command, flags: flags.within(&self.flags) })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let identity = Implementation::new("coracle-agent", env!("CARGO_PKG_VERSION"));
        let instructions =
            format!("{} A command in `next` or `fix` has the tool or action of the same name.", manual::RULES);
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(identity)
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let grammar = Line::grammar();
        Ok(ListToolsResult::with_all_items(self.tools().map(|tool| tool.described(&grammar)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tools().find(|tool| tool.name == request.name);
        let tool = tool.ok_or_else(|| {
            ErrorData::invalid_params("there is no such tool, or the profile does not grant it", None)
        })?;
        let (is_json, (text, status)) = match self.read(tool, &request) {
            Err(answer) => (false, answer),
            Ok(line) => {
                if let Some(Command::Confirm(confirm)) = &line.command
                    && let Some(question) = self.questions.settle(confirm, &request, &context).await
                {
                    return Ok(question.into());
                }
                let input = request.arguments.as_ref().and_then(|given| given.get("input")?.as_str()).map(String::from);
                let is_json = line.flags.json;
                let performed = tokio::task::spawn_blocking(move || crate::perform(line, Caller::Tool { input })).await;
                (is_json, performed.map_err(|_| ErrorData::internal_error("the call failed unexpectedly", None))?)
            }
        };
        let structured = is_json.then(|| serde_json::from_str(&text).ok()).flatten();
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        (result.is_error, result.structured_content) = (Some(status != 0), structured);
        Ok(result.into())
    }
}
