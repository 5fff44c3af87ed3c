heddle_part(heddle_sdk FOLDERS sdk USES heddle_thrift)
heddle_part(heddle_masters FOLDERS shell USES heddle_sdk)
