{{/*
kube-scheduler's configuration: what `nodesift scheduler-config` would print, and a test holds it to that.
It is made here so that kube-scheduler can start even if nodesift cannot, and so that the pod needs no emptyDir.
*/}}
{{- define "nodesift.schedulerConfig" -}}
{{- $config := include "nodesift.config" . | fromYaml -}}
{{- $table := .Files.Get "files/plugins.yaml" | fromYaml -}}
{{- $isIgnorable := not (empty (include "nodesift.isIgnorable" .)) -}}
{{- $decides := eq (toString $config.mode) "decide" -}}

{{- $extender := dict "urlPrefix" "http://127.0.0.1:8888" "filterVerb" "filter" "preemptVerb" "preempt" "weight" 1 "nodeCacheCapable" true "ignorable" $isIgnorable "httpTimeout" "900ms" -}}
{{- if not $isIgnorable -}}
  {{- $_ := mergeOverwrite $extender (dict "bindVerb" "bind" "httpTimeout" "30s") -}}
{{- end -}}
{{- if or (not $isIgnorable) (not $decides) $config.batch -}}
  {{- $_ := set $extender "prioritizeVerb" "prioritize" -}}
{{- end -}}

{{- $minor := include "nodesift.schedulerVersion" . | regexFind "1[.][0-9]+" | trimPrefix "1." | atoi -}}
{{- $profiles := list -}}
{{- range $config.profiles -}}
  {{- $scores := include "nodesift.pluginsAt" (dict "point" "score" "profile" . "defaults" $table.defaultScores) | fromYaml -}}
  {{- range $table.policyScores -}}
    {{- if and (not $decides) (hasKey $scores .) -}}
      {{- /* One point of nodesift's then outweighs all of kube-scheduler's own. */ -}}
      {{- $_ := set $extender "weight" 10000 -}}
    {{- end -}}
  {{- end -}}
  {{- $facts := dict "table" $table "profile" . "scores" $scores "takesOver" (and $decides (not $isIgnorable)) "moves" (kindIs "map" $config.rebalance) "minor" $minor -}}
  {{- $profiles = append $profiles (include "nodesift.schedulerProfile" $facts | fromYaml) -}}
{{- end -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: {{ int .Values.scheduler.qps }}
  burst: {{ int .Values.scheduler.burst }}
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "nodesift.name" . }}
podMaxBackoffSeconds: 60
{{ toYaml (dict "extenders" (list $extender) "profiles" $profiles) }}
{{- end -}}

{{/* One profile of kube-scheduler's, for the facts that nodesift.schedulerConfig has gathered. */}}
{{- define "nodesift.schedulerProfile" -}}
{{- $result := pick .profile "schedulerName" -}}
{{- $args := dict -}}
{{- range .profile.pluginConfig -}}
  {{- $_ := set $args .name (omit (.args | default dict) "apiVersion" "kind") -}}
{{- end -}}

{{- /* Packing and moves need all nodes to be offered, and not a sample. */ -}}
{{- $needsAllNodes := or .moves (hasKey .scores "LeastFragmentation") (hasKey .scores "DevicePacking") -}}
{{- if hasKey .scores "ResourcePacking" -}}
  {{- range ($args.ResourcePacking | default dict).resources -}}
    {{- $needsAllNodes = or $needsAllNodes (eq (toString .strategy) "MostAllocated") -}}
  {{- end -}}
{{- end -}}
{{- if not (kindIs "invalid" .profile.percentageOfNodesToScore) -}}
  {{- $_ := set $result "percentageOfNodesToScore" .profile.percentageOfNodesToScore -}}
{{- else if $needsAllNodes -}}
  {{- $_ := set $result "percentageOfNodesToScore" 100 -}}
{{- end -}}

{{- /* The two programs must agree on these arguments. */ -}}
{{- $passed := pick $args "DefaultPreemption" -}}
{{- /* kube-scheduler does not start with an argument that its release lacks. */ -}}
{{- $devices := $args.DynamicResources | default dict -}}
{{- if ge .minor 34 -}}
  {{- $_ := set $passed "DynamicResources" (ternary $devices (omit $devices "bindingTimeout") (ge .minor 36)) -}}
{{- end -}}
{{- $_ := set $passed "NodeResourcesFit" (pick ($args.NodeResourcesFit | default dict) "ignoredResources" "ignoredResourceGroups") -}}
{{- $_ := set $passed "VolumeBinding" (pick ($args.VolumeBinding | default dict) "bindTimeoutSeconds") -}}
{{- $plugins := dict -}}
{{- if .takesOver -}}
  {{- $none := dict "disabled" (list (dict "name" "*")) -}}
  {{- $moved := list (dict "name" "PodTopologySpread") (dict "name" "InterPodAffinity") -}}
  {{- $plugins = dict "preScore" $none "score" $none "multiPoint" (dict "disabled" $moved) -}}
{{- else -}}
  {{- /* kube-scheduler's own scores still count, so it is to rank nodes as the config does. */ -}}
  {{- range $plugin, $given := pick $args "NodeAffinity" "NodeResourcesFit" "PodTopologySpread" "InterPodAffinity" "NodeResourcesBalancedAllocation" -}}
    {{- $_ := set $passed $plugin $given -}}
  {{- end -}}
  {{- range ($args.NodeResourcesBalancedAllocation | default dict).resources -}}
    {{- /* kube-scheduler 1.36.3 crashes on balancing an extended resource that a DeviceClass supplies. */ -}}
    {{- if and (contains "/" .name) (not (contains "kubernetes.io/" .name)) -}}
      {{- $_ := unset $passed "NodeResourcesBalancedAllocation" -}}
    {{- end -}}
  {{- end -}}
  {{- $weighted := list -}}
  {{- $disabled := list -}}
  {{- range $plugin, $default := .table.defaultScores -}}
    {{- if not (hasKey $.scores $plugin) -}}
      {{- $disabled = append $disabled (dict "name" $plugin) -}}
    {{- else if ne (int (get $.scores $plugin)) (int $default) -}}
      {{- $weighted = append $weighted (dict "name" $plugin "weight" (get $.scores $plugin)) -}}
    {{- end -}}
  {{- end -}}
  {{- with $weighted }}{{ $_ := set $plugins "multiPoint" (dict "enabled" .) }}{{ end -}}
  {{- with $disabled }}{{ $_ := set $plugins "score" (dict "disabled" .) }}{{ end -}}
{{- end -}}
{{- with $plugins }}{{ $_ := set $result "plugins" . }}{{ end -}}

{{- range $plugin, $given := $passed -}}
  {{- if $given -}}
    {{- $_ := set $result "pluginConfig" (append ($result.pluginConfig | default list) (dict "name" $plugin "args" $given)) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $result -}}
{{- end -}}
