{{- if not (include "nodesift.isShadow" .) }}
{{- /* The webhook is rendered here too: each rendering of a new authority gives another one. */ -}}
{{- $authority := b64enc .Values.routing.caBundle -}}
{{- if and (include "nodesift.usesTls" .) (not .Values.tls.secretName) }}
{{- $name := include "nodesift.name" . }}
{{- $secrets := dict }}
{{- range list "tls" "client" }}
  {{- $_ := set $secrets . (lookup "v1" "Secret" $.Release.Namespace (print $name "-" .)).data }}
{{- end }}
{{- if not (and $secrets.tls $secrets.client) }}
  {{- $days := 3650 }}
  {{- $ca := genCA (print $name "-ca") $days }}
  {{- $hosts := list (printf "%s.%s.svc" $name .Release.Namespace) (printf "%s-extender.%s.svc" $name .Release.Namespace) }}
  {{- range $use, $cert := dict "tls" (genSignedCert $name nil $hosts $days $ca) "client" (genSignedCert "kube-scheduler" nil nil $days $ca) }}
    {{- $_ := set $secrets $use (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key)) }}
  {{- end }}
{{- end }}
{{- $authority = get $secrets.tls "ca.crt" }}
{{- range $use, $data := $secrets }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "nodesift.metadata" (list $ (print "-" $use)) | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.routing.namespaces }}
{{- if not (or $authority .Values.routing.annotations) }}
  {{- fail "With tls.secretName, routing needs routing.caBundle, or routing.annotations that inject it." }}
{{- end }}
---
{{ include "nodesift.webhook" (list . $authority) }}
{{- end }}
{{- end }}
