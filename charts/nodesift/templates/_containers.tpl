{{- define "nodesift.container" -}}
name: nodesift
image: {{ include "nodesift.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  - serve
  - --config=/etc/nodesift/config.yaml
  - "--admin-listen={{ .Values.listenHost }}:8889"
  {{- if .Values.scheduler.enabled }}
  - --listen=127.0.0.1:8888
  {{- if not (has "--leader-elect=false" (.Values.scheduler.extraArgs | default list)) }}
  - --scheduler-lease={{ .Release.Namespace }}/{{ include "nodesift.name" . }}
  {{- end }}
  {{- else }}
  - "--listen={{ .Values.listenHost }}:8888"
  - --tls-cert=/etc/nodesift-tls/tls.crt
  - --tls-key=/etc/nodesift-tls/tls.key
  - --tls-client-ca=/etc/nodesift-tls/ca.crt
  - --lease={{ .Release.Namespace }}/{{ include "nodesift.name" . }}
  - --pod-name=$(POD_NAME)
  {{- end }}
  {{- if .Values.routing.namespaces }}
  - "--webhook-listen={{ .Values.listenHost }}:{{ include "nodesift.webhookPort" . }}"
  - --webhook-cert=/etc/nodesift-tls/tls.crt
  - --webhook-key=/etc/nodesift-tls/tls.key
  {{- end }}
  {{- if (include "nodesift.needs" . | fromYaml).orders }}
  - --placeholder-owner={{ include "nodesift.clusterName" . }}
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ quote . }}
  {{- end }}
{{- $env := .Values.extraEnv | default list }}
{{- if not .Values.scheduler.enabled }}
  {{- $env = append $env (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- end }}
{{- with $env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
ports:
  - {name: admin, containerPort: 8889}
  {{- if not .Values.scheduler.enabled }}
  - {name: extender, containerPort: 8888}
  {{- end }}
  {{- if .Values.routing.namespaces }}
  - {name: webhook, containerPort: {{ include "nodesift.webhookPort" . }}}
  {{- end }}
{{- if not (include "nodesift.isIgnorable" .) }}
startupProbe:
  httpGet: {path: /readyz, port: 8889}
  periodSeconds: 1
  failureThreshold: 600
{{- end }}
readinessProbe:
  httpGet: {path: /readyz, port: 8889}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /livez, port: 8889}
  timeoutSeconds: 5
  # A hung process takes no signal, and the kubelet does nothing else for the pod while it waits.
  terminationGracePeriodSeconds: 1
{{- if .Values.scheduler.enabled }}
# It answers until kube-scheduler has ended, and the API server has stopped calling its webhook.
lifecycle:
  preStop: {sleep: {seconds: 2}}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  {{- include "nodesift.securityContext" . | nindent 2 }}
volumeMounts:
  - {name: config, mountPath: /etc/nodesift, readOnly: true}
  {{- if include "nodesift.usesTls" . }}
  - {name: tls, mountPath: /etc/nodesift-tls, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "nodesift.schedulerContainer" -}}
name: kube-scheduler
image: {{ include "nodesift.schedulerImage" . | quote }}
command: [kube-scheduler]
args:
  - --config=/etc/kube-scheduler/config.yaml
  - --secure-port=0
  {{- range .Values.scheduler.extraArgs }}
  - {{ quote . }}
  {{- end }}
{{- /* Without a standby, ending kube-scheduler would only add the kubelet's backoff to the outage. */}}
{{- if and (not (include "nodesift.isIgnorable" .)) (gt (int .Values.replicas) 1) }}
# These ask nodesift: kube-scheduler would keep its Lease while it can place nothing.
livenessProbe:
  httpGet: {path: /readyz, port: 8889}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 4
  terminationGracePeriodSeconds: 2
# The kubelet's first restart is at once, and may win the Lease back. This ends that one too.
startupProbe:
  httpGet: {path: /readyz, port: 8889}
  periodSeconds: 1
  failureThreshold: 2
  terminationGracePeriodSeconds: 2
{{- end }}
resources:
  {{- toYaml .Values.scheduler.resources | nindent 2 }}
securityContext:
  {{- include "nodesift.securityContext" . | nindent 2 }}
volumeMounts:
  - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
{{- end -}}
