//! The control plane of Istio's ambient mesh.
