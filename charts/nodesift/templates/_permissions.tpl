{{/* What the config needs: the resources to watch, and whether it evicts, plans or makes moves, asks for nodes, records events or reads metrics.k8s.io. */}}
{{- define "nodesift.needs" -}}
{{- $table := .Files.Get "files/plugins.yaml" | fromYaml -}}
{{- $needs := dict "watched" (list "nodes" "pods") -}}
{{- range (include "nodesift.config" . | fromYaml).profiles -}}
  {{- $plugins := .plugins | default dict -}}
  {{- $running := keys $table.default -}}
  {{- range ($plugins.multiPoint | default dict).disabled -}}
    {{- $running = ternary list (without $running .name) (eq .name "*") -}}
  {{- end -}}
  {{- range $plugins -}}
    {{- range (. | default dict).enabled -}}
      {{- $running = append $running .name -}}
    {{- end -}}
  {{- end -}}
  {{- range $running -}}
    {{- $_ := set $needs "watched" (concat $needs.watched (get $table.default . | default (get $table.optional .) | default list)) -}}
  {{- end -}}
  {{- if has "DefaultPreemption" $running -}}
    {{- $_ := set $needs "evicts" true -}}
  {{- end -}}
  {{- if has "Coscheduling" $running -}}
    {{- $_ := merge $needs (dict "groups" true "records" true) -}}
  {{- end -}}
  {{- $args := dict -}}
  {{- range .pluginConfig -}}
    {{- $_ := set $args .name .args -}}
  {{- end -}}
  {{- $prometheus := and (has "LoadAware" $running) ($args.LoadAware | default dict).prometheus -}}
  {{- $rulesReadLoad := and (has "Rules" $running) (regexMatch "node[^a-z]{1,4}load" (toJson $args.Rules)) -}}
  {{- if and (or (has "LoadAware" $running) $rulesReadLoad) (not $prometheus) -}}
    {{- $_ := set $needs "metrics" true -}}
  {{- end -}}
{{- end -}}
{{- /* A batch records events, and so does the protection of a policy's pods. */ -}}
{{- if or (include "nodesift.setup" . | fromYaml).batch (include "nodesift.enforced" .) -}}
  {{- $_ := set $needs "records" true -}}
{{- end -}}
{{- /* An empty map turns it on, and counts as false here. */ -}}
{{- $rebalance := (include "nodesift.config" . | fromYaml).rebalance -}}
{{- if kindIs "map" $rebalance -}}
  {{- $_ := set $needs "plans" true -}}
  {{- if not $rebalance.dryRun -}}
    {{- $_ := merge $needs (dict "moves" true "records" true) -}}
  {{- end -}}
{{- end -}}
{{- /* `addNodes: false`, unlike no such field, leaves what it takes to delete placeholders and lift gates. */ -}}
{{- $autoscalers := (.Values.config | default dict).autoscalers | default dict -}}
{{- if kindIs "bool" $autoscalers.addNodes -}}
  {{- $_ := set $needs "placeholdersIn" ($autoscalers.namespace | default .Release.Namespace) -}}
  {{- $_ := set $needs "lifts" (and $needs.groups (not (empty .Values.routing.namespaces))) -}}
  {{- if $autoscalers.addNodes -}}
    {{- $_ := merge $needs (dict "orders" true "records" true) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.scheduler.enabled -}}
  {{- /* kube-scheduler runs the default plugins, whatever the config turns off for nodesift. */ -}}
  {{- $_ := set $needs "evicts" true -}}
  {{- range $table.default -}}
    {{- $_ := set $needs "watched" (concat $needs.watched .) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $needs -}}
{{- end -}}

{{/* What any config might watch, separated by spaces. */}}
{{- define "nodesift.everyWatched" -}}
{{- $table := .Files.Get "files/plugins.yaml" | fromYaml -}}
nodes pods
{{- range concat (values $table.default) (values $table.optional) }} {{ join " " . }}{{ end -}}
{{- end -}}

{{/* Takes resources, as in replicasets.apps. */}}
{{- define "nodesift.watchRules" -}}
{{- range . | uniq | sortAlpha }}
{{- $parts := splitList "." . }}
- {apiGroups: [{{ rest $parts | join "." | quote }}], resources: [{{ first $parts }}], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{/* What a plan of moves lists. Takes the root, and the resources that are watched anyway. */}}
{{- define "nodesift.planRules" -}}
{{- $planned := concat (include "nodesift.everyWatched" .root | splitList " ") (.root.Files.Get "files/plugins.yaml" | fromYaml).rebalance }}
{{- range $planned | uniq | sortAlpha }}
{{- if not (has . $.watched) }}
{{- $parts := splitList "." . }}
- {apiGroups: [{{ rest $parts | join "." | quote }}], resources: [{{ first $parts }}], verbs: [list]}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the root, the role's kind and name, and the binding's name and namespace. */}}
{{- define "nodesift.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | default .role | quote }}
  {{- if eq .kind "Role" }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "nodesift.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodesift.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
