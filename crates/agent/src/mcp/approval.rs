//! Asks the client's user to approve a plan that has risks. Unless they do, `confirm` refuses it as usual.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::RequestContext;

use crate::plan::confirm::Confirm;
use crate::plan::{manage, store};
use crate::redact::Redactor;

const PATIENCE: Duration = Duration::from_secs(600);
const FIELD: &str = "approve";

/// For each plan that has been asked about, what the answer must come back with.
#[derive(Clone, Default)]
pub(super) struct Questions(Arc<Mutex<HashMap<String, String>>>);

impl Questions {
    /// From the revision 2026-07-28 on, a question is the call's result, and the client calls again with the answer.
    pub(super) async fn settle(
        &self,
        confirm: &Confirm,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Option<InputRequiredResult> {
        let is_open = |plan: &crate::plan::Plan| plan.digest == confirm.digest && plan.state() == "prepared";
        let plan =
            store::load(&confirm.plan).ok().filter(is_open).filter(|plan| plan.needs_approval(&Redactor::default()))?;
        context.client_capabilities()?.elicitation.filter(|offer| offer.supports_form())?;
        let question = ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: format!("An agent wants to carry out this plan, which has risks.\n\n{}", manage::question(&plan)),
            requested_schema: ElicitationSchema::builder().required_bool(FIELD).build().ok()?,
        };
        let answer: ElicitResult = match &request.input_responses {
            _ if context.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28) => {
                context.peer.create_elicitation_with_timeout(question, Some(PATIENCE)).await.ok()?
            }
            Some(answers) => {
                self.0.lock().remove(&plan.id).filter(|state| Some(state) == request.request_state.as_ref())?;
                serde_json::from_value(answers.get(FIELD)?.clone()).ok()?
            }
            None => {
                let state = uuid::Uuid::new_v4().to_string();
                self.0.lock().insert(plan.id, state.clone());
                let questions = [(FIELD.to_owned(), InputRequest::Elicitation(ElicitRequest::new(question)))];
                return Some(InputRequiredResult::new(Some(questions.into()), Some(state)));
            }
        };
        if answer.action == ElicitationAction::Accept && answer.content?[FIELD] == true {
            plan.approve(&Redactor::default()).ok()?;
        }
        None
    }
}
