# When etcd does not become healthy, asks kubepki why. kubepki runs on the Ansible host.
- name: Wait for etcd, and explain a failure
  hosts: etcd
  gather_facts: false
  vars:
    etcd_health_command: etcdctl endpoint health --cluster
    etcd_retries: 4
    kubepki_sources: [-i, "{{ inventory_file }}", --become]
  tasks:
    - name: Check etcd
      block:
        - name: Wait for etcd cluster to be healthy
          ansible.builtin.command: "{{ etcd_health_command }}"
          register: health
          until: health.rc == 0
          retries: "{{ etcd_retries }}"
          delay: 2
          changed_when: false
      rescue:
        - name: Judge the cluster's certificates
          ansible.builtin.command:
            argv: "{{ ['kubepki', 'check'] + kubepki_sources }}"
          delegate_to: localhost
          become: false
          run_once: true
          register: verdict
          changed_when: false
          failed_when: false
        - name: Stop with the verdict
          ansible.builtin.fail:
            msg: "{{ verdict.stdout_lines + verdict.stderr_lines }}"
