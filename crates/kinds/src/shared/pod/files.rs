//! Volumes of files that the kubelet writes: from a Secret, a ConfigMap, the pod itself, or several of those.

use coracle_api::core::v1::*;
use coracle_api::{At, Items};

use super::env::{FILE_FIELDS, validate_divisor, validate_field_selector, validate_resource_name};
use crate::seen::Seen;
use crate::shared::file_path;
use crate::{Problems, Warnings};

type Path<'a> = At<'a, &'a str>;

pub(super) fn secret(source: SecretVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.secret_name());
    validate_mode(source.default_mode(), problems);
    validate_keys(source.items(), problems);
}

pub(super) fn config_map(source: ConfigMapVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.name());
    validate_mode(source.default_mode(), problems);
    validate_keys(source.items(), problems);
}

pub(super) fn downward_api(source: DownwardAPIVolumeSource<'_>, problems: &mut Problems) {
    validate_mode(source.default_mode(), problems);
    validate_downward_files(source.items(), problems);
}

pub(super) fn projected(volume: ProjectedVolumeSource<'_>, problems: &mut Problems) {
    validate_mode(volume.default_mode(), problems);
    let mut paths = Seen::new();
    for source in volume.sources().iter() {
        let checked = [
            source.secret().map(|secret| validate_named_keys(secret.name(), secret.items(), problems)),
            source.config_map().map(|map| validate_named_keys(map.name(), map.items(), problems)),
            source.downward_api().map(|downward| validate_downward_files(downward.items(), problems)),
            source.service_account_token().map(|token| {
                problems.optional(token.expiration_seconds()).within(600..=1 << 32);
                // Upstream reports a token's path at the volume, and lets it be the same as another file's.
                problems.require(token.path().at(volume.place().child("path"))).check(file_path::projected);
            }),
        ];
        if checked.iter().flatten().count() > 1 {
            problems.forbidden(source, "a source projects only one thing");
        }
        for path in listed_paths(source).filter(|path| !path.is_empty() && !paths.insert(**path)) {
            problems.invalid(path.at(volume.place()), "conflicting duplicate paths");
        }
    }
}

fn validate_mode(mode: At<'_, Option<i32>>, problems: &mut Problems) {
    problems.optional(mode).must(|mode| (0..=0o777).contains(&mode), "must be between 0 and 0777 (octal), inclusive");
}

fn validate_named_keys<'a>(name: At<'a, &'a str>, keys: Items<'a, KeyToPath<'a>>, problems: &mut Problems) {
    problems.require(name);
    validate_keys(keys, problems);
}

fn validate_keys<'a>(keys: Items<'a, KeyToPath<'a>>, problems: &mut Problems) {
    for key in keys.iter() {
        problems.require(key.key());
        problems.require(key.path()).check(file_path::projected);
        validate_mode(key.mode(), problems);
    }
}

fn validate_downward_files<'a>(files: Items<'a, DownwardAPIVolumeFile<'a>>, problems: &mut Problems) {
    // Upstream leaves `items[i]` out of these paths.
    for file in files.iter().map(|file| file.at(files.place().parent())) {
        problems.require(file.path()).check(file_path::projected);
        validate_mode(file.mode(), problems);
        match (*file.field_ref(), *file.resource_field_ref()) {
            (Some(field), resource) => {
                validate_field_selector(field, &FILE_FIELDS, problems);
                if resource.is_some() {
                    problems.invalid(file, "may not have both fieldRef and resourceFieldRef");
                }
            }
            (None, Some(resource)) => {
                if problems.require(resource.container_name()).get().is_some() {
                    validate_resource_name(resource, problems);
                }
                validate_divisor(resource, problems);
            }
            (None, None) => problems.required(file, "needs fieldRef or resourceFieldRef"),
        }
    }
}

fn paths_of<'a>(
    keys: [Option<Items<'a, KeyToPath<'a>>>; 2],
    files: Option<Items<'a, DownwardAPIVolumeFile<'a>>>,
) -> impl Iterator<Item = Path<'a>> {
    let keys = keys.into_iter().flatten().flat_map(Items::iter).map(KeyToPath::path);
    keys.chain(files.into_iter().flat_map(Items::iter).map(DownwardAPIVolumeFile::path))
}

fn listed_paths(source: VolumeProjection<'_>) -> impl Iterator<Item = Path<'_>> {
    let keys = [source.secret().map(|secret| secret.items()), source.config_map().map(|map| map.items())];
    paths_of(keys, source.downward_api().map(|downward| downward.items()))
}

pub(super) fn warn_files(volume: Volume<'_>, warnings: &mut Warnings) {
    let keys = [volume.secret().map(|secret| secret.items()), volume.config_map().map(|map| map.items())];
    let mut paths: Vec<_> = paths_of(keys, volume.downward_api().map(|downward| downward.items())).collect();
    for source in volume.projected().into_iter().flat_map(|projected| projected.sources().iter()) {
        if source.is_blank() {
            warnings.about(source, "names nothing to project");
        }
        paths.extend(listed_paths(source).chain(source.service_account_token().map(|token| token.path())));
    }
    // In this order, a path comes just before those that are under it.
    paths.sort_by(|a, b| steps(a).cmp(steps(b)));
    for [outer, inner] in paths.array_windows() {
        let mut inner_steps = steps(inner);
        if steps(outer).all(|step| inner_steps.next() == Some(step)) {
            warnings.about(*inner, format_args!("{inner:?} overlaps the file {outer:?}"));
        }
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.trim_end_matches('/').split('/')
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges_volumes, warned_paths, with_spec};

    #[test]
    fn files_stay_inside_their_volume() {
        judges_volumes(&[
            (
                "secret: {secretName: a, defaultMode: 512, items: [{path: ..a}]}",
                &["Invalid _.secret.defaultMode", "Required _.secret.items[0].key", "Invalid _.secret.items[0].path"],
            ),
            (
                "downwardAPI: {items: [{path: a}, {fieldRef: {fieldPath: spec.nodeName}}]}",
                &[
                    "Required _.downwardAPI",
                    "Required _.downwardAPI.path",
                    "NotSupported _.downwardAPI.fieldRef.fieldPath",
                ],
            ),
            (
                "downwardAPI: {items: [{path: a, resourceFieldRef: {}}]}",
                &["Required _.downwardAPI.resourceFieldRef.containerName"],
            ),
            (
                "projected: {sources: [{secret: {name: a}, configMap: {name: a}}]}",
                &["Forbidden _.projected.sources[0]"],
            ),
            (
                "projected: {sources: [{secret: {name: a, items: [{key: a, path: a}, {key: b, path: a}]}}]}",
                &["Invalid _.projected"],
            ),
            (
                "projected: {sources: [{serviceAccountToken: {expirationSeconds: 599}}]}",
                &["Required _.projected.path", "Invalid _.projected.sources[0].serviceAccountToken.expirationSeconds"],
            ),
        ]);
    }

    #[test]
    fn a_file_cannot_also_be_a_folder() {
        let cases: &[(&str, &[&str])] = &[
            ("configMap: {name: a, items: [{key: a, path: a}, {key: a, path: a.b/c}]}", &[]),
            (
                "configMap: {name: a, items: [{key: a, path: a/b}, {key: a, path: a.b}, {key: a, path: a/}]}",
                &["spec.volumes[0].configMap.items[0].path"],
            ),
            ("projected: {sources: [{}]}", &["spec.volumes[0].projected.sources[0]"]),
        ];
        for (fields, paths) in cases {
            assert_eq!(warned_paths(&with_spec(&format!("volumes: [{{name: v, {fields}}}]"))), *paths, "for {fields}");
        }
    }
}
