# Anyone may read the cluster's address and authority.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-public, name: "coracle:cluster-info"}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-public, name: "coracle:cluster-info"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "coracle:cluster-info"}
subjects: [{kind: User, name: "system:anonymous"}]
---
# A token gets a kubelet its first certificate, and a node the tokens of its two accounts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:node-bootstrapper"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects: [{kind: Group, name: "system:bootstrappers:coracle"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:nodeclient"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
subjects: [{kind: Group, name: "system:bootstrappers:coracle"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: "coracle:joiner"}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [coracle-node], verbs: [get]}
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [coracle-node, kube-proxy], verbs: [create]}
---
# The helper has the same role, to renew those tokens.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: "coracle:joiner"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "coracle:joiner"}
subjects: [{kind: Group, name: "system:bootstrappers:coracle"}, {kind: ServiceAccount, namespace: kube-system, name: coracle-node}]
---
# A kubelet renews its client certificate, and gets one to serve with.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:selfnodeclient"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects: [{kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeserver"}
rules:
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/selfnodeserver], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:selfnodeserver"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeserver"}
subjects: [{kind: Group, name: "system:nodes"}]
---
# Each server binds its own machine's node to this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "coracle:control-plane-node"}
rules:
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/controlplanenode], verbs: [create]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: kube-proxy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:kube-proxy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: kube-proxy}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: coracle-node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "coracle:node-helper"}
rules:
- {apiGroups: [""], resources: [namespaces, pods, services, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, create, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:node-helper"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "coracle:node-helper"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: coracle-node}]
---
# RBAC cannot say which volumes. One with any path would open another machine's disk to a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: coracle-node-volumes}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE, DELETE]}
  matchConditions:
  - {name: helper, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:coracle-node'"}
  variables:
  - {name: volume, expression: "request.operation == 'DELETE' ? oldObject : object"}
  validations:
  - message: a node's helper may only make and delete its own kind of volume
    expression: >-
      has(variables.volume.spec.local) &&
      variables.volume.spec.local.path == '/var/lib/coracle-volumes/' + variables.volume.metadata.name
  # One that is retained could otherwise be made anew under the policy Delete, and its node would delete the data.
  - message: a node's helper may only delete a volume that has been released under the policy Delete
    expression: >-
      request.operation != 'DELETE' ||
      oldObject.status.phase == 'Released' && oldObject.spec.persistentVolumeReclaimPolicy == 'Delete'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: coracle-node-volumes}
spec: {policyName: coracle-node-volumes, validationActions: [Deny]}
---
# Nor can it say which fields of a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: coracle-node-mesh}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
  - {name: helper, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:coracle-node'"}
  variables:
  - {name: new, expression: "object.metadata.?annotations.orValue({})"}
  - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
  - message: a node's helper may only say whether a pod is in the mesh
    expression: >-
      object.status == oldObject.status &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      [variables.new, variables.old].all(side, side.all(key,
        key == 'ambient.istio.io/redirection' || variables.new[?key] == variables.old[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: coracle-node-mesh}
spec: {policyName: coracle-node-mesh, validationActions: [Deny]}
