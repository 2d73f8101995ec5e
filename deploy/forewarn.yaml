# A plant on the services of docker-compose.yml. Upload each machine's files to s3://exports/MACHINE/.
plant: Riverside works
timezone: UTC
schedule: "0 2 * * *"
remote: s3://snapshots
registry: http://mlflow:5000
releases: s3://releases
broker: mqtt://forewarn@mosquitto:1883
email:
  to: [reliability@example.com]
  smtp: smtp://mailpit:1025
defaults:
  source: {url: "s3://exports/{machine}/*.csv"}
  running_when: {sensor: motor_current, above: 20}
  detectors:
    leak: {kind: blow_off, bov: BOV, igv: IGV}
machines:
  compressor-1:
