//! Small questions about the cluster and this machine's settings.

use http::Request;
use itertools::Itertools;

use crate::access::login::{self, Login};
use crate::access::profile::{self, Profiles};
use crate::answer::{Answer, Doc, Format, record};
use crate::call::Call;
use crate::disk;
use crate::error::{Code, Result, usage};
use crate::link::Link;
use crate::loose::Loose;

pub(crate) async fn version(link: &Link<'_>) -> Result<Answer> {
    let server = link.unredacted("/version").await?;
    Ok(Answer::of(record! { "coracle": env!("CARGO_PKG_VERSION"), "server": server.text("gitVersion") }))
}

#[derive(clap::Args)]
pub(crate) struct ApiResources {
    /// Only those of this group
    #[arg(long, value_name = "GROUP")]
    api_group: Option<String>,
    /// Only those that are, or are not, in namespaces
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    namespaced: Option<bool>,
    /// Only those that have these verbs
    #[arg(long, value_name = "VERB", value_delimiter = ',')]
    verbs: Vec<String>,
}

impl ApiResources {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let rows = link.kinds(true).await?.into_iter().filter(|kind| {
            self.api_group.as_ref().is_none_or(|group| *group == kind.group)
                && self.namespaced.is_none_or(|wanted| wanted == kind.is_namespaced)
                && self.verbs.iter().all(|verb| kind.can(verb))
        });
        let rows = rows.map(|kind| {
            record! {
                "name": &kind.plural,
                "short": kind.short_names.join(" "),
                "apiVersion": kind.api_version(),
                "kind": &kind.kind,
                "namespaced": kind.is_namespaced,
                "verbs": link.call.flags.full.then(|| kind.verbs.join(" ")),
            }
        });
        Ok(Answer::default().with("resources", Doc::table(rows)))
    }
}

pub(crate) async fn api_versions(link: &Link<'_>) -> Result<Answer> {
    let versions = link.catalog(true).await?.iter().map(|kind| kind.api_version()).unique().collect_vec();
    Ok(Answer::default().with("versions", versions))
}

pub(crate) async fn raw(link: &Link<'_>, path: &str) -> Result<Answer> {
    // It is judged as it will be sent, which is without any fragment.
    let uri = path.parse::<http::Uri>().map_err(|why| usage(format_args!("that is no path: {why}")))?;
    let mut keys = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).map(|(key, _)| key);
    if keys.any(|key| key == "watch" || key == "follow")
        || uri.path().ends_with("/log") && uri.path().split('/').count() > 7
    {
        return Err(usage("raw reads no stream and no log: use watch or logs"));
    }
    let is_object = uri.path().starts_with("/api");
    let body = coracle_client::remote::whole(link.stream(Request::get(uri), Vec::new()).await?).await?;
    match coracle_object::json::parse(&body).ok().and_then(coracle_object::Value::into_map) {
        Some(object) => {
            link.learn_secrets_behind(object.items("items").iter().map(Loose::root).chain([&object])).await?;
            Ok(Answer::exactly((&link.call.redactor.object(object)).into()).formatted(Format::Json))
        }
        // As text, a Secret would not be known for one.
        None if is_object => Err(Code::UpstreamInvalid.says("the reply is not a JSON object")),
        None => Ok(Answer::lines(&link.call.redactor.text(&String::from_utf8_lossy(&body)))),
    }
}

pub(crate) fn contexts(call: &Call) -> Result<Answer> {
    let (_, profile) = profile::resolve(&call.flags)?;
    let file = login::kubeconfig(&profile)?;
    let rows = file.contexts.iter().map(|named| {
        let context = named.context.clone().unwrap_or_default();
        record! { "name": &named.name, "cluster": context.cluster, "user": context.user, "namespace": context.namespace }
    });
    Ok(Answer::of(record! { "current": profile.context.or(file.current_context.clone()) })
        .with("contexts", Doc::table(rows)))
}

pub(crate) fn use_context(call: &Call, name: Option<&str>) -> Result<Answer> {
    let flags = crate::flags::Flags { context: name.map(String::from), ..call.flags.clone() };
    let (_, profile) = profile::resolve(&flags)?;
    let (file, choice) = (login::kubeconfig(&profile)?, login::choice_file(&profile)?);
    match name {
        Some(name) if file.contexts.iter().any(|context| context.name == name) => {
            disk::write(&choice, name.as_bytes())?
        }
        Some(name) => {
            return Err(Code::ConfigInvalid.says(format_args!("there is no context {name:?}")).fixed_by("contexts"));
        }
        None if choice.exists() => std::fs::remove_file(&choice).map_err(crate::error::at_file(&choice))?,
        None => {}
    }
    let current = name.or(file.current_context.as_deref());
    Ok(Answer::of(record! { "context": current, "note": "only the agent follows this; the kubeconfig is unchanged" }))
}

pub(crate) fn config_path() -> Result<Answer> {
    let [profiles, state, cache] =
        [profile::path()?, disk::state()?, disk::cache()?].map(|it| it.display().to_string());
    let kubeconfig = std::env::var("KUBECONFIG").unwrap_or("~/.kube/config".into());
    Ok(Answer::of(record! { "profiles": profiles, "kubeconfig": kubeconfig, "state": state, "cache": cache }))
}

pub(crate) fn profiles() -> Result<Answer> {
    let file = Profiles::read()?.unwrap_or_default();
    let rows = file.profiles.iter().map(|(name, profile)| {
        record! {
            "name": name,
            "context": profile.context.clone(),
            "allow": profile.allow.iter().join(" "),
            "namespaces": profile.namespaces.join(" "),
            "kinds": profile.kinds.join(" "),
        }
    });
    Ok(Answer::default().with("profiles", Doc::table(rows)).and(record! { "default": file.default_profile.clone() }))
}

/// What is known without asking the cluster.
pub(crate) async fn status(call: &Call) -> Result<Doc> {
    let (access, profile) = profile::resolve(&call.flags)?;
    let login = Login::new(login::kubeconfig(&profile)?, profile.context).await?;
    Ok(record! {
        "profile": access.profile.clone(),
        "context": &login.context,
        "server": login.server(),
        "login": login.method,
        "mode": access.mode(),
        "namespaces": access.namespaces,
        "kinds": access.kinds,
        "warning": login.config.accept_invalid_certs.then_some("the server's certificate is not checked"),
    })
}

pub(crate) async fn doctor(call: &Call) -> Result<Answer> {
    let (mut checks, mut fix) = (Vec::new(), None);
    let mut note = |check: &str, outcome: Result<String>| {
        let is_ok = outcome.is_ok();
        let detail = outcome.unwrap_or_else(|error| {
            fix.get_or_insert(error.fix.clone().unwrap_or("auth status".into()));
            format!("{}: {}", error.code, error.message)
        });
        checks.push(record! { "check": check, "ok": is_ok, "detail": detail });
    };
    let settings = status(call).await;
    note("settings", settings.as_ref().map(|_| "read".into()).map_err(Clone::clone));
    let writable = |folder: std::path::PathBuf| {
        disk::make_folder(&folder).and_then(|()| tempfile::tempfile_in(&folder)).map_err(crate::error::at_file(&folder))
    };
    note("state folder", disk::state().and_then(writable).map(|_| "writable".into()));
    if settings.is_ok() {
        match Link::open(call).await {
            Ok(link) => {
                let version = link.unredacted("/version").await;
                let is_reached = version.is_ok();
                note("connection", version.map(|version| version.text("gitVersion").into()));
                if is_reached {
                    note("identity", link.user().await.map(|user| user.text("username").into()));
                    note("discovery", link.kinds(true).await.map(|kinds| format!("{} types", kinds.len())));
                }
            }
            Err(error) => note("credentials", Err(error)),
        }
    }
    Ok(Answer::of(settings.unwrap_or_default()).with("checks", checks).failing_if(fix.is_some()).next(fix))
}
