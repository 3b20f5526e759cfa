//! The built-in types of volume whose work has passed to CSI drivers.

use coracle_api::core::v1::PersistentVolumeSpec;

/// The field of a volume's spec, the provisioner's name, and the driver's.
const MIGRATED: [(&str, &str, &str); 7] = [
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("azureFile", "kubernetes.io/azure-file", "file.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

pub fn is_built_in(provisioner: &str) -> bool {
    provisioner.starts_with("kubernetes.io/")
}

pub fn successor_of(provisioner: &str) -> Option<&'static str> {
    MIGRATED.iter().find_map(|(_, name, driver)| (*name == provisioner).then_some(*driver))
}

pub fn driver_for(volume: PersistentVolumeSpec<'_>) -> Option<&'static str> {
    MIGRATED.iter().find_map(|(field, _, driver)| volume.as_map().contains_key(field).then_some(*driver))
}

/// The driver that mounts the volume, be it named or the successor of a built-in type. A pod's volume has the same fields.
pub fn driver_of(volume: PersistentVolumeSpec<'_>) -> Option<&str> {
    volume.csi().map(|csi| *csi.driver()).or_else(|| driver_for(volume))
}
