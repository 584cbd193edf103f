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
webhooks:
  - name: route.{{ include "nodesift.clusterName" $root }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: {{ $root.Release.Namespace | quote }}
        name: {{ include "nodesift.name" $root }}
        port: 9443
        path: /route
      {{- with last . }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $root.Values.routing.namespaces }}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: nodesift/route, operator: NotIn, values: ["false"]}
{{- end -}}
