//! What a real node runs beside the kubelet.
