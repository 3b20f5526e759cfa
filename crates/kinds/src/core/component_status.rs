use coracle_api::core::v1::{ComponentCondition, ComponentStatus, shape};

use crate::table::Column;
use crate::{Nature, Problems, Resource, Strategy};

pub(super) struct ComponentStatuses;

impl Strategy for ComponentStatuses {
    type Shape = shape::ComponentStatus;

    const RESOURCE: Resource = Resource {
        nature: Nature::Computed,
        short_names: &["cs"],
        deprecation: Some("v1 ComponentStatus is deprecated in v1.19+"),
        ..Resource::cluster_wide("componentstatuses")
    };

    fn validate(&self, _: ComponentStatus<'_>, _: &mut Problems) {}

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![
            Column::name(),
            Column::text("Status", "Whether it is working.", |component| {
                if health(component).status() == "True" { "Healthy" } else { "Unhealthy" }.to_owned()
            }),
            Column::text("Message", "What it said.", |component| health(component).message().to_string()),
            Column::text("Error", "Why it could not be asked.", |component| health(component).error().to_string()),
        ]
    }
}

fn health(component: ComponentStatus<'_>) -> ComponentCondition<'_> {
    component.conditions().first().unwrap_or(ComponentCondition::blank())
}
