{{- $gateway := dict "root" . "part" "gateway" -}}
{{ include "reach.deployment" $gateway }}
            - name: REACH_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ .Values.gateway.tokenSecret | quote }}, key: token }
          args:
            - sidecar
            - --host=0.0.0.0
            - --port={{ .Values.gateway.port }}
            - --grace={{ .Values.gateway.graceSeconds }}s
            {{- range .Values.gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: http, containerPort: {{ .Values.gateway.port }} }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The service needs a moment to stop sending requests here.
            preStop:
              exec: { command: [sleep, "5"] }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "reach.name" $gateway }}
  labels: {{- include "reach.labels" $gateway | nindent 4 }}
spec:
  selector: {{- include "reach.labels" $gateway | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.gateway.port }}, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "reach.name" $gateway }}
  labels: {{- include "reach.labels" $gateway | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "reach.labels" $gateway | nindent 6 }}
