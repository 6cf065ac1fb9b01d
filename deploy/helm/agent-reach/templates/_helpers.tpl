{{/* Each of these takes a dict of `root` (the chart's context) and `part` (registry or gateway). */}}

{{- define "reach.name" -}}
{{ .root.Release.Name | trunc 54 | trimSuffix "-" }}-{{ .part }}
{{- end }}

{{- define "reach.labels" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{/* A Deployment, up to and including its container's common `env` entries. */}}
{{- define "reach.deployment" -}}
{{- $values := .root.Values }}
{{- $own := index $values .part -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "reach.name" . }}
  labels: {{- include "reach.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "reach.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reach.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A service named reach or nats would otherwise add REACH_* and NATS_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add (default 20 $own.graceSeconds) 10 }}
      imagePullSecrets: {{ toJson $values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "reach.labels" . | nindent 14 }}
      volumes:
        - name: creds
          secret: { secretName: {{ $own.credsSecret | quote }}, defaultMode: 288 }
      containers:
        - name: {{ .part }}
          image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: creds, mountPath: /creds, readOnly: true }
          env:
            - { name: NATS_URL, value: {{ $values.nats.url | quote }} }
            - { name: NATS_CREDS, value: /creds/nats.creds }
            {{- if hasPrefix "tls:" $values.nats.url }}
            - { name: NATS_CA, value: /creds/ca.pem }
            {{- end }}
{{- end }}
