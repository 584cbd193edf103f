{{/*
The config's mode, failurePolicy and batch. Where the values name none of them, the second scheduler decides with batches.
It fails open, unless that would let something lapse.
*/}}
{{- define "nodesift.setup" -}}
{{- $setup := dict -}}
{{- range $field, $value := pick (.Values.config | default dict) "mode" "failurePolicy" "batch" -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- $_ := set $setup $field $value -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.scheduler.enabled (not $setup) -}}
  {{- $setup = dict "mode" "decide" "batch" true "failurePolicy" (ternary "Ignore" "Fail" (empty (include "nodesift.enforced" .))) -}}
{{- end -}}
{{- toYaml $setup -}}
{{- end -}}

{{/* Whether kube-scheduler goes on alone while nodesift is down. */}}
{{- define "nodesift.isIgnorable" -}}
{{ if eq (toString (include "nodesift.setup" . | fromYaml).failurePolicy) "Ignore" }}true{{ end }}
{{- end -}}

{{/* Takes a point, a profile, and the weights of the plugins that are on there by default. Gives those of the plugins that the profile has on. */}}
{{- define "nodesift.pluginsAt" -}}
{{- $weights := deepCopy .defaults -}}
{{- range $point := list "multiPoint" .point -}}
  {{- $set := get ($.profile.plugins | default dict) $point | default dict -}}
  {{- range $set.disabled -}}
    {{- $weights = ternary dict (omit $weights .name) (eq .name "*") -}}
  {{- end -}}
  {{- range $set.enabled -}}
    {{- $_ := set $weights .name (max 1 (.weight | default 1)) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $weights -}}
{{- end -}}

{{/* The names of the config's plugins that have a hard rule, guard pods or start groups. */}}
{{- define "nodesift.enforced" -}}
{{- $table := (.Files.Get "files/plugins.yaml" | fromYaml).enforcing -}}
{{- $names := list -}}
{{- range $profile := (.Values.config | default dict).profiles -}}
  {{- $allArgs := dict -}}
  {{- range .pluginConfig -}}
    {{- $_ := set $allArgs .name .args -}}
  {{- end -}}
  {{- range $name, $entry := $table -}}
    {{- $runs := false -}}
    {{- range $entry.points -}}
      {{- $runs = or $runs (hasKey (include "nodesift.pluginsAt" (dict "point" . "profile" $profile "defaults" dict) | fromYaml) $name) -}}
    {{- end -}}
    {{- $args := get $allArgs $name | default dict -}}
    {{- $isSoft := or $args.dryRun (regexMatch "^(0+[a-z]* *)+$" (toString $args.giveUpAfter)) (and $entry.needs (empty (get $args ($entry.needs | default "")))) -}}
    {{- if and $runs (not $isSoft) -}}
      {{- $names = append $names $name -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $names | uniq | join ", " -}}
{{- end -}}
