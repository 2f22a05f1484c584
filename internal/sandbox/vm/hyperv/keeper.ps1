# The keeper looks after one VM. It answers each line of its input with one of
# output, both base64 of UTF-8 JSON, which no code page can harm. When its input
# ends, as it does however Cordon ends, it removes the VM.
#
# This text is constant and ASCII, and must suit Windows PowerShell 5.1 too.
Set-StrictMode -Version 2 # a missing property is an error
$ErrorActionPreference = 'Stop'
$WarningPreference = $ProgressPreference = 'SilentlyContinue'

$owned = @{ Name = ''; ID = '' }

function Get-Owned { Hyper-V\Get-VM -Id ([guid]$owned.ID) }

# Only a list that lacks the VM shows that it is gone: errors are localised.
# But another's VM can break that list, so it is the last resort.
function Find-Owned {
    if ($owned.ID) {
        $vm = try { Get-Owned } catch { $null }
        if ($null -ne $vm) { return $vm }
        Hyper-V\Get-VM | Where-Object { [string]$_.Id -eq $owned.ID }
    } elseif ($owned.Name) {
        Hyper-V\Get-VM | Where-Object { $_.Name -ceq $owned.Name }
    }
}

# One whose files are gone is OffCritical.
function Find-Running { Find-Owned | Where-Object { [string]$_.State -notin 'Off', 'OffCritical' } }

function Stop-Owned {
    foreach ($vm in @(Find-Running)) { $null = Hyper-V\Stop-VM -VM $vm -TurnOff -Force }
    if (@(Find-Running).Count) { throw 'Stop-VM: it stayed on' }
}

function Remove-Owned {
    Stop-Owned
    foreach ($vm in @(Find-Owned)) { $null = Hyper-V\Remove-VM -VM $vm -Force }
    if (@(Find-Owned).Count) { throw 'Remove-VM: it is still there' }
}

# A cmdlet can fail while a VM is changing state by itself.
function Invoke-Persistently([scriptblock]$step) {
    foreach ($attempt in 1..9) {
        try { return & $step } catch { Start-Sleep -Milliseconds 300 }
    }
    & $step
}

function Set-Owned($plan) {
    $vm = Get-Owned
    Hyper-V\Set-VM -VM $vm -ProcessorCount $plan.CPUs -StaticMemory -AutomaticCheckpointsEnabled $false `
        -CheckpointType Disabled -AutomaticStartAction Nothing -AutomaticStopAction TurnOff `
        -Notes 'Made by Cordon for one run. If it is left over: cordon prune'
    Hyper-V\Set-VMProcessor -VM $vm -ExposeVirtualizationExtensions $false
    Hyper-V\Remove-VMNetworkAdapter -VM $vm
    Hyper-V\Disable-VMIntegrationService -VMIntegrationService @(Hyper-V\Get-VMIntegrationService -VM $vm)
    Hyper-V\Disable-VMConsoleSupport -VM $vm
    $drives = @(for ($i = 0; $i -lt $plan.Disks.Count; $i++) {
        Hyper-V\Add-VMHardDiskDrive -VM $vm -ControllerType SCSI -ControllerNumber 0 -ControllerLocation $i `
            -Path $plan.Disks[$i] -Passthru
    })
    Hyper-V\Set-VMFirmware -VM $vm -EnableSecureBoot Off -BootOrder $drives[0]
}

# A cast would turn null into '', 0 or false. So only this one is made.
function Text($value) { if ($null -eq $value) { return $null } [string]$value }

# It judges nothing: package seal does.
function Measure-Owned {
    $vm = Get-Owned
    $firmware = Hyper-V\Get-VMFirmware -VM $vm
    $sockets = 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Virtualization\GuestCommunicationServices'
    @{
        ID = Text $vm.Id
        Name = Text $vm.Name
        State = Text $vm.State
        Generation = $vm.Generation
        ProcessorCount = $vm.ProcessorCount
        MemoryStartup = $vm.MemoryStartup
        DynamicMemoryEnabled = $vm.DynamicMemoryEnabled
        ExposeVirtualizationExtensions = (Hyper-V\Get-VMProcessor -VM $vm).ExposeVirtualizationExtensions
        AutomaticStartAction = Text $vm.AutomaticStartAction
        AutomaticStopAction = Text $vm.AutomaticStopAction
        AutomaticCheckpointsEnabled = $vm.AutomaticCheckpointsEnabled
        CheckpointType = Text $vm.CheckpointType
        SecureBoot = Text $firmware.SecureBoot
        TPMEnabled = (Hyper-V\Get-VMSecurity -VM $vm).TpmEnabled
        COM1 = Text (Hyper-V\Get-VMComPort -VM $vm -Number 1).Path
        COM2 = Text (Hyper-V\Get-VMComPort -VM $vm -Number 2).Path
        BootOrder = @(foreach ($entry in $firmware.BootOrder) {
            $path = ''
            if ([string]$entry.BootType -eq 'Drive') { $path = Text $entry.Device.Path }
            @{ BootType = Text $entry.BootType; Path = $path }
        })
        Drives = @(foreach ($drive in @(Hyper-V\Get-VMHardDiskDrive -VM $vm)) {
            @{
                Path = Text $drive.Path
                ControllerType = Text $drive.ControllerType
                ControllerNumber = $drive.ControllerNumber
                ControllerLocation = $drive.ControllerLocation
                Physical = $null -ne $drive.DiskNumber
            }
        })
        Services = @(foreach ($service in @(Hyper-V\Get-VMIntegrationService -VM $vm)) {
            @{ ID = Text $service.Id; Enabled = $service.Enabled }
        })
        NetworkAdapters = @(Hyper-V\Get-VMNetworkAdapter -VM $vm).Count
        DVDDrives = @(Hyper-V\Get-VMDvdDrive -VM $vm).Count
        Checkpoints = @(Hyper-V\Get-VMSnapshot -VM $vm).Count
        GPUPartitions = @(Hyper-V\Get-VMGpuPartitionAdapter -VM $vm).Count
        AssignedDevices = @(Hyper-V\Get-VMAssignableDevice -VM $vm).Count
        FibreChannelAdapters = @(Hyper-V\Get-VMFibreChannelHba -VM $vm).Count
        SocketServices = @(Get-ChildItem -LiteralPath $sockets).Count
    }
}

$verbs = @{
    own = {
        param($record)
        $owned.Name = $record.Name
        $owned.ID = $record.ID
        $null = Hyper-V\Disable-VMEventing -Force # or readers answer from a cache, which can lag
    }
    create = {
        param($plan)
        $vm = Hyper-V\New-VM -Name $owned.Name -Generation 2 -MemoryStartupBytes ([int64]$plan.Memory) -NoVHD -Path $plan.Folder
        $owned.ID = [string]$vm.Id
        $owned.ID
    }
    configure = { param($plan) $null = Set-Owned $plan }
    measure = { Measure-Owned }
    start = { $null = Hyper-V\Start-VM -VM (Get-Owned) }
    state = { Text (Get-Owned).State }
    stop = { Invoke-Persistently { Stop-Owned } }
    probe = {
        $null = Hyper-V\Get-VM
        @{
            PowerShell = [string]$PSVersionTable.PSVersion
            Recent = (Get-Command Hyper-V\Set-VM).Parameters.ContainsKey('AutomaticCheckpointsEnabled')
        }
    }
}

function Send-Reply([scriptblock]$work, $data) {
    try {
        $reply = @{ OK = $true; Result = & $work $data }
    } catch {
        $reply = @{ OK = $false; Error = "$($_.CategoryInfo.Activity) $($_.Exception.Message)" }
    }
    $json = ConvertTo-Json -InputObject $reply -Depth 8 -Compress
    [Console]::Out.WriteLine([Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($json)))
}

try {
    while ($null -ne ($line = [Console]::In.ReadLine())) {
        $request = ConvertFrom-Json -InputObject ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($line)))
        Send-Reply $verbs[$request.Verb] $request.Data
    }
} finally {
    Send-Reply { Invoke-Persistently { Remove-Owned } }
}
