//! The typed operations. The command line and the MCP tools are two spellings of these.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use crate::change::{access, create, delete, edit, manifests, nodes, set, workloads};
use crate::flags::Flags;
use crate::read::{auth, describe, events, explain, get, logs, orient, reach, rollout, top, tree, wait};
use crate::session::{background, copy, debug, exec, forward};
use crate::{diagnose, manual, mcp, plan, setup};

/// Reads any Kubernetes cluster in few tokens, shows no secrets, and writes only through plans.
#[derive(clap::Parser)]
#[command(
    name = "coracle agent",
    bin_name = "coracle agent",
    no_binary_name = true,
    version,
    args_override_self = true
)]
pub(crate) struct Line {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten, next_help_heading = "Options of every command")]
    pub(crate) flags: Flags,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List objects, or show one
    Get(get::Get),
    /// Show what is particular about an object, and its events
    Describe(describe::Describe),
    /// List events, with repeats folded
    Events(events::Events),
    /// Show the logs of a pod or a whole workload, with repeats folded
    Logs(logs::Logs),
    /// List the greatest users of CPU and memory
    Top(top::Top),
    /// Find what is wrong, and why
    Diagnose(diagnose::Diagnose),
    /// Show what an object owns, and what owns it
    Tree(tree::Tree),
    /// Tell whether policies let one pod connect to another, and which rule decides
    CanReach(reach::CanReach),
    /// Show what applying manifests would change
    Diff(manifests::Apply),
    /// Wait for objects to come to a state
    Wait(wait::Wait),
    /// Gather changes, until --timeout
    Watch(wait::Watch),
    /// Describe a type's fields
    Explain(explain::Explain),
    /// List the types that the cluster serves
    ApiResources(orient::ApiResources),
    /// List its groups and versions
    ApiVersions,
    /// GET a path of the API
    Raw {
        /// A path on the server, such as /readyz
        path: String,
    },
    /// Show this program's version and the server's
    Version,
    /// Follow a workload's rollout, or plan to change it
    #[command(subcommand)]
    Rollout(Rollout),
    /// Show who we are and what we may do
    #[command(subcommand)]
    Auth(Auth),
    #[command(flatten)]
    Change(Box<Change>),
    /// Carry out a plan, at most once
    Confirm(plan::confirm::Confirm),
    /// Try a plan on a copy of the cluster, and tell what it does to pods and Services
    Rehearse {
        /// The plan's id
        plan: String,
    },
    /// List the plans that can be confirmed
    Plans,
    /// Show a plan again
    Preview {
        /// The plan's id
        plan: String,
    },
    /// Approve a plan of high risk, as a person at a terminal
    Approve {
        /// The plan's id
        plan: String,
    },
    /// Forget a plan
    Discard {
        /// The plan's id
        plan: String,
    },
    /// List confirmed plans, or show what became of one
    Journal {
        /// Only this plan's entries
        plan: Option<String>,
    },
    /// Read or end what exec, attach and port-forward left running
    #[command(subcommand)]
    Session(background::Command),
    /// List the kubeconfig's contexts
    Contexts,
    /// Choose the agent's context. With no name, follow the kubeconfig again
    UseContext {
        /// One of the kubeconfig's contexts
        name: Option<String>,
    },
    /// List or add profiles, which give grants
    #[command(subcommand)]
    Profile(Profile),
    /// Show where settings are kept
    #[command(subcommand)]
    Config(Config),
    /// Check the settings, the connection and the login
    Doctor,
    /// Add this to an agent's hooks, skills or MCP servers
    Setup(setup::Setup),
    /// Serve these operations as MCP tools
    Mcp(mcp::Options),
}

#[derive(clap::Subcommand)]
pub(crate) enum Change {
    /// Plan to create or update objects from manifests
    Apply(manifests::Apply),
    /// Plan to create objects, from manifests or from flags
    Create(create::Create),
    /// Plan to replace objects whole
    Replace(manifests::Files),
    /// Plan to patch an object
    Patch(edit::Patch),
    /// Plan to delete objects
    Delete(delete::Delete),
    /// Plan to change labels
    Label(edit::Tag),
    /// Plan to change annotations
    Annotate(edit::Tag),
    /// Plan to set images, variables, resources and the like
    #[command(subcommand)]
    Set(set::Set),
    /// Plan to change a number of replicas
    Scale(workloads::Scale),
    /// Plan to add an autoscaler
    Autoscale(workloads::Autoscale),
    /// Plan to add a Service for a workload
    Expose(workloads::Expose),
    /// Plan to run a pod
    Run(workloads::Run),
    /// Plan to keep new pods off nodes
    Cordon(nodes::Nodes),
    /// Plan to let them on again
    Uncordon(nodes::Nodes),
    /// Plan to change nodes' taints
    Taint(nodes::Taint),
    /// Plan to cordon nodes and evict their pods
    Drain(nodes::Drain),
    /// Plan to evict pods, as their budgets allow
    Evict(delete::Evict),
    /// Plan to approve or deny signing requests
    #[command(subcommand)]
    Certificate(access::Certificate),
    /// Plan to take back a confirmed plan
    Undo {
        /// The plan's id
        plan: String,
    },
    /// Plan to run a command in a container
    Exec(exec::Exec),
    /// Plan to join a container's own process
    Attach(exec::Attach),
    /// Plan to add a container for debugging
    Debug(debug::Debug),
    /// Plan to copy files to or from a container
    Cp(copy::Copy),
    /// Plan to forward local ports to a pod
    PortForward(forward::Forward),
}

#[derive(clap::Subcommand)]
pub(crate) enum Rollout {
    /// Show how far a rollout has come
    Status(rollout::Status),
    /// List a workload's revisions
    History(rollout::History),
    /// Plan to replace a workload's pods
    Restart(workloads::Workloads),
    /// Plan to go back to an earlier revision
    Undo(workloads::Rollback),
    /// Plan to pause a Deployment
    Pause(workloads::Workloads),
    /// Plan to resume one
    Resume(workloads::Workloads),
}

#[derive(clap::Subcommand)]
pub(crate) enum Auth {
    /// Show who the cluster takes us for
    Whoami,
    /// Ask the cluster whether it allows something
    CanI(auth::CanI),
    /// Show the profile, the login and the grants, without asking the cluster
    Status,
    /// Plan to add the rules and subjects of manifests to roles and bindings
    Reconcile(manifests::Files),
}

#[derive(clap::Subcommand)]
pub(crate) enum Profile {
    /// List the profiles
    List,
    /// Plan to add a profile, and a ServiceAccount that RBAC holds to its grants
    Add(access::AddProfile),
}

#[derive(clap::Subcommand)]
pub(crate) enum Config {
    /// Show where the profile file, the plans and the cache are
    Path,
}

impl Command {
    /// Whether it is a write verb, which gives a plan.
    pub(crate) fn proposes(&self) -> bool {
        match self {
            Self::Rollout(verb) => !matches!(verb, Rollout::Status(_) | Rollout::History(_)),
            Self::Profile(Profile::Add(profile)) => !profile.same_login,
            _ => matches!(self, Self::Change(_) | Self::Auth(Auth::Reconcile(_))),
        }
    }
}

impl Line {
    pub(crate) fn grammar() -> clap::Command {
        manual::with_examples(Self::command())
    }

    pub(crate) fn read(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, clap::Error> {
        let mut words = Vec::from_iter(words.into_iter().map(Into::into));
        // kubernetes-axi's spellings: `prepare -- scale ...`.
        if let Some(at) = words.iter().position(|word| word == "--").and_then(|at| at.checked_sub(1))
            && Self::command().try_get_matches_from(&words[..at]).is_ok_and(|before| before.subcommand().is_none())
        {
            match words[at].to_str() {
                Some("prepare" | "native") => drop(words.drain(at..at + 2)),
                Some("server-dry-run") => drop(words.splice(at..at + 2, ["--dry-run".into()])),
                _ => {}
            }
        }
        Self::from_arg_matches(&Self::grammar().try_get_matches_from(words)?)
    }
}
