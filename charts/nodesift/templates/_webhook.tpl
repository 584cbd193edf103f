{{/* The control plane of a private GKE cluster reaches pods only on ports 443 and 10250. */}}
{{- define "nodesift.webhookPort" -}}
{{- $isGke := or (contains "-gke" .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") -}}
{{ int .Values.routing.port | default (ternary 10250 9443 $isGke) }}
{{- end -}}

{{/* Takes the root and the authority's certificate in base64. */}}
{{- define "nodesift.webhook" -}}
{{- $root := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "nodesift.clusterName" $root }}
  labels:
    {{- include "nodesift.labels" $root | nindent 4 }}
  annotations:
    {{- /* Or AKS edits the namespaceSelector, and the next upgrade conflicts with that. */}}
    {{- merge (deepCopy $root.Values.routing.annotations) (dict "admissions.enforcer/disabled" "true") | toYaml | nindent 4 }}
{{- /*
For 40 s or more after a node is lost, the Service still sends some connections to its replica. So a pod that one call
has not routed gets further calls, each on a connection of its own, and the API server keeps the one that is answered.
*/}}
{{- $tries := ternary 1 5 (eq (first (include "nodesift.config" $root | fromYaml).profiles).schedulerName "default-scheduler") }}
webhooks:
  {{- range $try := until $tries }}
  - name: route{{ with $try }}-{{ add1 . }}{{ end }}.{{ include "nodesift.clusterName" $root }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ ternary 3 1 (eq $tries 1) }}
    {{- if $try }}
    matchConditions:
      - {name: not-routed, expression: "object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)"}
    {{- end }}
    clientConfig:
      service:
        namespace: {{ $root.Release.Namespace | quote }}
        name: {{ include "nodesift.name" $root }}
        port: 9443
        path: /route
      {{- with last $ }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        {{- if not (has "*" $root.Values.routing.namespaces) }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $root.Values.routing.namespaces }}}
        {{- end }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: nodesift/route, operator: NotIn, values: ["false"]}
  {{- end }}
{{- end -}}
