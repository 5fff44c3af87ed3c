heddle_part(heddle_sdk FOLDERS sdk USES heddle_thrift)
heddle_part(heddle_masters FOLDERS shell mapreduce USES heddle_sdk heddle_job)
