# The shape of each kind. What a schema cannot say is checked in `review.rs`, which also judges objects under Istio's own.

parts:
  - &text {type: string}
  - &texts {type: array, items: *text}
  - &name {type: string, minLength: 1, maxLength: 253}
  - &count {type: integer, format: int32, minimum: 0}
  - &port {type: integer, minimum: 1, maximum: 65535}
  - &labels {type: object, maxProperties: 256, additionalProperties: *text}
  - &age {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
  - &enforced {name: Enforced, type: string, jsonPath: '.status.conditions[?(@.type=="ZtunnelAccepted")].status'}
  - &status {type: object, x-kubernetes-preserve-unknown-fields: true}
  - &selector
    description: The workloads that it is for. Without labels it is for the namespace, or from istio-system for the mesh.
    type: object
    properties: {matchLabels: *labels}
  - &target
    type: object
    required: [kind, name]
    properties: {group: *text, kind: *name, name: *name, namespace: {type: string, maxLength: 0}}
  - &mtls
    type: object
    properties:
      mode:
        description: STRICT refuses plaintext. UNSET takes the mode from the level above.
        type: string
        enum: [UNSET, DISABLE, PERMISSIVE, STRICT]
  - &endpoint
    type: object
    properties:
      address: {description: An IP address or a DNS name., type: string, maxLength: 256}
      ports:
        description: Where it listens for each named port of a service.
        type: object
        maxProperties: 128
        additionalProperties: *port
      labels: *labels
      network: {type: string, maxLength: 2048}
      locality: {description: REGION/ZONE/SUBZONE or the start of that., type: string, maxLength: 2048}
      weight: {description: Its share of connections. The default is 1., type: integer, minimum: 0, maximum: 4294967295}
      serviceAccount: {description: The account that its identity names., type: string, maxLength: 253}

kinds:
  - group: security.istio.io
    names: {kind: AuthorizationPolicy, plural: authorizationpolicies, shortNames: [ap], categories: [istio-io, security-istio-io]}
    versions: [v1, v1beta1]
    columns: [{name: Action, type: string, jsonPath: .spec.action}, *enforced, *age]
    schema:
      description: Lets connections through to workloads, or refuses them.
      type: object
      properties:
        status: *status
        spec:
          type: object
          properties:
            selector: *selector
            targetRef: *target
            targetRefs: {type: array, maxItems: 16, items: *target}
            action: {description: The default is ALLOW., type: string, enum: [ALLOW, DENY, AUDIT, CUSTOM]}
            provider: {type: object, properties: {name: *text}}
            rules:
              description: The policy matches if any rule does. A rule needs one source, one operation and every condition.
              type: array
              maxItems: 512
              items:
                type: object
                properties:
                  from:
                    type: array
                    maxItems: 512
                    items:
                      type: object
                      properties:
                        source:
                          type: object
                          properties:
                            {principals: *texts, notPrincipals: *texts, namespaces: *texts, notNamespaces: *texts,
                             serviceAccounts: *texts, notServiceAccounts: *texts, ipBlocks: *texts, notIpBlocks: *texts,
                             trustDomains: *texts, notTrustDomains: *texts, remoteIpBlocks: *texts,
                             notRemoteIpBlocks: *texts, requestPrincipals: *texts, notRequestPrincipals: *texts}
                  to:
                    type: array
                    items:
                      type: object
                      properties:
                        operation:
                          type: object
                          properties:
                            {ports: *texts, notPorts: *texts, hosts: *texts, notHosts: *texts,
                             methods: *texts, notMethods: *texts, paths: *texts, notPaths: *texts}
                  when:
                    type: array
                    items: {type: object, required: [key], properties: {key: *text, values: *texts, notValues: *texts}}

  - group: security.istio.io
    names: {kind: PeerAuthentication, plural: peerauthentications, shortNames: [pa], categories: [istio-io, security-istio-io]}
    versions: [v1, v1beta1]
    columns: [{name: Mode, type: string, jsonPath: .spec.mtls.mode}, *enforced, *age]
    schema:
      description: Says whether workloads take connections that are not mutual TLS.
      type: object
      properties:
        status: *status
        spec:
          type: object
          properties:
            selector: *selector
            mtls: *mtls
            portLevelMtls:
              description: Exceptions, by the workload's own port. They need a selector.
              type: object
              minProperties: 1
              additionalProperties: *mtls

  - group: networking.istio.io
    names: {kind: ServiceEntry, plural: serviceentries, shortNames: [se], categories: [istio-io, networking-istio-io]}
    versions: [v1, v1alpha3, v1beta1]
    columns:
      - {name: Hosts, type: string, jsonPath: .spec.hosts}
      - {name: Location, type: string, jsonPath: .spec.location}
      - {name: Resolution, type: string, jsonPath: .spec.resolution}
      - *age
    schema:
      description: Makes known to the mesh a service that Kubernetes does not have.
      type: object
      required: [spec]
      properties:
        status: *status
        spec:
          type: object
          required: [hosts]
          properties:
            hosts: {type: array, minItems: 1, maxItems: 256, items: *name}
            addresses: {description: Its addresses or ranges., type: array, maxItems: 256, items: *name}
            ports:
              type: array
              maxItems: 256
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [name]
              items:
                type: object
                required: [name, number]
                properties: {name: *name, number: *port, targetPort: *port, protocol: *text}
            location: {type: string, enum: [MESH_EXTERNAL, MESH_INTERNAL]}
            resolution:
              description: With NONE, the default, a connection goes on to the address that was dialled.
              type: string
              enum: [NONE, STATIC, DNS, DNS_ROUND_ROBIN, DYNAMIC_DNS]
            endpoints: {type: array, maxItems: 4096, items: *endpoint}
            workloadSelector: {type: object, properties: {labels: *labels}}
            subjectAltNames: *texts
            exportTo: *texts

  - group: networking.istio.io
    names: {kind: WorkloadEntry, plural: workloadentries, shortNames: [we], categories: [istio-io, networking-istio-io]}
    versions: [v1, v1alpha3, v1beta1]
    columns: [*age, {name: Address, type: string, jsonPath: .spec.address}]
    schema:
      description: A workload that is not a pod, which services select as they do pods.
      type: object
      required: [spec]
      properties: {spec: *endpoint, status: *status}

  - group: networking.istio.io
    names: {kind: WorkloadGroup, plural: workloadgroups, shortNames: [wg], categories: [istio-io, networking-istio-io]}
    versions: [v1, v1alpha3, v1beta1]
    columns: [*age]
    schema:
      description: A template from which tools make WorkloadEntries.
      type: object
      required: [spec]
      properties:
        status: *status
        spec:
          type: object
          required: [template]
          properties:
            metadata: {type: object, properties: {labels: *labels, annotations: *labels}}
            template: *endpoint
            probe:
              type: object
              properties:
                initialDelaySeconds: *count
                timeoutSeconds: *count
                periodSeconds: *count
                successThreshold: *count
                failureThreshold: *count
                exec: {type: object, required: [command], properties: {command: *texts}}
                grpc: {type: object, properties: {port: *port, service: *text}}
                tcpSocket: {type: object, required: [port], properties: {host: *text, port: *port}}
                httpGet:
                  type: object
                  required: [port]
                  properties:
                    host: *text
                    port: *port
                    path: *text
                    scheme: {type: string, enum: ['', HTTP, HTTPS]}
                    httpHeaders: {type: array, items: {type: object, properties: {name: *text, value: *text}}}
