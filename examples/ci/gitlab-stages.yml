# Save this as .gitlab-ci.yml. The H100 waits for the T4 and runs only what that has not passed,
# except in a scheduled pipeline, where it runs everything.
default:
  image: python:3.15
  before_script:
    - pip install -e '.[test]'
  artifacts:
    when: always
    paths: [records/, coverage.html]

t4:
  tags: [t4]
  script:
    - pytest --hw-require=cuda --hw-json=records/t4.json

h100:
  tags: [h100]
  needs: [t4]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
    - when: always
      variables: { HWGATE_COVERED_BY: records/t4.json }
  script:
    - pytest --hw-require="cuda('>=9.0')" --hw-json=records/h100.json

coverage:
  needs: [t4, h100]
  when: always
  script:
    - hwgate merge records/t4.json records/h100.json --html=coverage.html
