# Detects the objects in every file of a folder, on four GPUs:
#
#   kubectl apply -f kuberay.yaml
#
# It needs the KubeRay operator, and a claim named "footage" that many pods can write. That volume holds the wheel,
# yolov8n.onnx and the folder images/, and receives detections/. For videos, use an image that has ffmpeg.
apiVersion: v1
kind: ConfigMap
metadata:
  name: anyfer-job
data:
  job.py: |
    import anyfer
    import anyfer.ray

    detector = anyfer.Detector("/data/yolov8n.onnx", conf=0.4)
    anyfer.ray.detect(detector, "/data/images", "/data/detections", workers=16, gpus_per_worker=0.25)
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: anyfer-detect
spec:
  entrypoint: python /job/job.py
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    pip: [/data/anyfer-0.1.0-cp310-abi3-manylinux_2_28_x86_64.whl]
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.61.0
              resources:
                limits: {cpu: 2, memory: 8Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: job, mountPath: /job}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: footage}}
            - {name: job, configMap: {name: anyfer-job}}
    workerGroupSpecs:
      - groupName: gpus
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.61.0 # No CUDA image is needed, only the driver.
                env:
                  - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
                resources:
                  limits: {cpu: 6, memory: 12Gi, nvidia.com/gpu: 1}
                volumeMounts:
                  - {name: data, mountPath: /data}
            volumes:
              - {name: data, persistentVolumeClaim: {claimName: footage}}
