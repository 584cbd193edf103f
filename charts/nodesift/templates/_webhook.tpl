{{/* Takes the root and the authority's certificate in base64. */}}
{{- define "nodesift.webhook" -}}
{{- $root := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "nodesift.clusterName" $root }}
  labels:
    {{- include "nodesift.labels" $root | nindent 4 }}
  {{- with $root.Values.routing.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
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
