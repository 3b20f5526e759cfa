//! What users and failing machines do to a cluster.

use coracle_api::apps::v1::shape::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use coracle_api::batch::v1::shape::Job;
use coracle_api::core::v1::shape::{Node, Pod, Service};
use coracle_api::storage::v1::shape::StorageClass;
use coracle_api::{Draft, Shape};
use coracle_control::{Action, Name, Type};
use coracle_object::Reason;
use coracle_policy::User;
use coracle_registry::Registry;

/// Each has this many CPUs, and a pod that asks for any asks for one.
pub(super) const NODE_CPUS: usize = 6;

/// So few that pods must often wait for room.
const FAILING_NODES: usize = 4;

/// Enough for all the pods that there can be.
const ALL_NODES: usize = 8;

pub(super) struct Mischief {
    random: fastrand::Rng,
    has_begun: bool,
}

impl Mischief {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), has_begun: false }
    }

    /// Brings every node back. After the first time, it also adds the spare ones.
    pub(super) async fn mend(&mut self, registry: &Registry) {
        let nodes = if std::mem::replace(&mut self.has_begun, true) { ALL_NODES } else { FAILING_NODES };
        let fixtures = [
            apply::<StorageClass>("{metadata: {name: disks}, provisioner: disk.coracle.sim}"),
            apply::<Service>(
                "{metadata: {name: all, namespace: default}, spec: {selector: {tier: all}, ports: [{port: 80}]}}",
            ),
        ];
        for action in (0..nodes).map(|number| node(number, false)).chain(fixtures) {
            perform(registry, action).await;
        }
    }

    pub(super) async fn strike(&mut self, registry: &Registry) {
        let action = match self.random.u8(..24) {
            0..6 => Some(self.deployment()),
            6..8 => Some(self.stateful_set()),
            8 => Some(self.daemon_set()),
            9..12 => Some(self.job()),
            12..15 => self.delete::<Pod>(registry),
            15 => self.delete::<ReplicaSet>(registry),
            16 => self.delete::<Deployment>(registry),
            17 => self.delete::<StatefulSet>(registry),
            18 => self.delete::<Job>(registry),
            19 => self.delete::<Node>(registry),
            _ => Some(node(self.random.usize(..FAILING_NODES), self.random.u8(..3) == 0)),
        };
        if let Some(action) = action {
            perform(registry, action).await;
        }
    }

    /// A Deployment's name settles its size, most of the time, and its strategy, so that most edits are plain rollouts.
    fn deployment(&mut self) -> Action {
        let (name, usual, surge, unavailable) =
            self.random.choice([("surging", 5, 2, 0), ("shrinking", 4, 0, 1), ("both", 6, 1, 2)]).unwrap();
        let replicas = if self.random.u8(..4) == 0 { self.random.u8(..8) } else { usual };
        let strategy = format!("{{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {unavailable}}}}}");
        self.workload::<Deployment>(name, 1, &format!("replicas: {replicas}, strategy: {strategy}"))
    }

    fn stateful_set(&mut self) -> Action {
        let claim = "{storageClassName: disks, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        let spec = format!(
            "replicas: {}, volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {claim}}}]",
            self.random.u8(..5)
        );
        self.workload::<StatefulSet>("stateful", 1, &spec)
    }

    fn daemon_set(&mut self) -> Action {
        self.workload::<DaemonSet>("daemon", 0, "minReadySeconds: 2")
    }

    fn workload<S: Shape>(&mut self, name: &str, cpus: u8, spec: &str) -> Action {
        let version = self.random.u8(..3);
        apply::<S>(&format!(
            "metadata: {{name: {name}, namespace: default}}
spec: {{{spec}, selector: {{matchLabels: {{app: {name}}}}}, template: {{
  metadata: {{labels: {{app: {name}, tier: all}}, annotations: {{coracle.sim/ready: 4s, coracle.sim/stop-delay: 2s}}}},
  spec: {{containers: [{{name: c, image: 'app:{version}', resources: {{requests: {{cpu: '{cpus}'}}}}}}]}}}}}}"
        ))
    }

    fn job(&mut self) -> Action {
        let (completions, parallelism) = (self.random.u8(1..6), self.random.u8(1..4));
        let (seconds, exit_code) = (self.random.choice([0, 2, 30]).unwrap(), u8::from(self.random.u8(..4) == 0));
        let policy = self.random.choice(["Failed", "TerminatingOrFailed"]).unwrap();
        let job = format!(
            "metadata: {{generateName: job-, namespace: default}}
spec:
  completions: {completions}
  parallelism: {parallelism}
  backoffLimit: 3
  podReplacementPolicy: {policy}
  template:
    metadata: {{annotations: {{coracle.sim/run-for: {seconds}s, coracle.sim/exit-code: '{exit_code}'}}}}
    spec: {{restartPolicy: Never, containers: [{{name: c, image: job, resources: {{requests: {{cpu: '1'}}}}}}]}}"
        );
        Action::create(Draft::<Job>::from_yaml(&job).unwrap())
    }

    fn delete<S: Shape>(&mut self, registry: &Registry) -> Option<Action> {
        let object = self.random.choice(registry.objects::<S>().all())?;
        let (policy, is_forced) = (self.random.choice(["Background", "Foreground"])?, self.random.u8(..4) == 0);
        Some(Action::delete_with(Type::of::<S>(), Name::of(&object), object.uid(), |options| {
            options.propagation_policy().set(policy);
            if is_forced {
                options.grace_period_seconds().set(0_i64);
            }
        }))
    }
}

/// Makes the node if it is missing.
fn node(number: usize, is_down: bool) -> Action {
    apply::<Node>(&format!(
        "metadata: {{name: n{number}, annotations: {{coracle.sim/node: 'true', coracle.sim/down: '{is_down}'}}}}
status: {{capacity: {{cpu: '{NODE_CPUS}'}}}}"
    ))
}

fn apply<S: Shape>(yaml: &str) -> Action {
    let (kind, mut config) = (Type::of::<S>(), Draft::<S>::from_yaml(yaml).unwrap().into_map());
    kind.label(&mut config);
    Action::Apply { kind, subresource: "", config }
}

async fn perform(registry: &Registry, action: Action) {
    println!("{action:?}");
    let outcome = action.perform(registry, &User::authenticated("tester", [User::MASTERS]), "test").await;
    // A controller may have deleted it first.
    outcome
        .map(drop)
        .unwrap_or_else(|status| assert!(matches!(status.reason, Reason::NotFound | Reason::Conflict), "{status}"));
}
